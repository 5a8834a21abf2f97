"""The suite file, and the files that ship beside it."""

import os
import shutil
import subprocess

import pytest

import support
from devrun.cli.main import parser_for
from devrun.errors import UserError
from devrun.suite.file import read_suite
from devrun.suite.request import from_arguments

COMMAND = '[[command]]\nname = "smoke"\nrun = "true"\n'
KNOWN = COMMAND + '[[known_failure]]\nreason = "why"\n'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe_a.py").touch()
    return tmp_path / "nightly.toml"


@pytest.mark.parametrize(
    "text, message",
    [
        ('traget = "card"\n' + COMMAND, "no key 'traget'; did you mean 'target'"),
        ('target = "crad"\n' + COMMAND, "did you mean 'card'"),
        ('target = "auto"\n' + COMMAND, "not a target for a suite"),
        ('[[probes]]\npath = "probe_a.py"', "no key 'probes'; did you mean 'probe'"),
        ('[probe]\npath = "probe_a.py"', "double brackets"),
        ('[[probe]]\npath = "probe_a.py"\ntimout = 5', "[[probe]] 1 has no key 'timout'; did you mean 'timeout'"),
        ('[[probe]]\npath = "probe_b.py"', "did you mean 'probe_a.py'"),
        ('[[probe]]\npath = "probe_a.py"\n' * 2, "two entries are named 'probe_a'"),
        ('[[probe]]\npath = "probe_a.py"\nargs = [true]', "list of words"),
        (COMMAND + 'target = "card"', "belongs at the top"),
        (COMMAND + 'timeout = "soon"', "'soon' is not a time"),
        (COMMAND + "timeout = -1", "is not a time"),
        ('[[command]]\nname = "../x"\nrun = "true"', "is not a name"),
        ('[[command]]\nname = "x"\nrun = ""', "not empty"),
        ('[[command]]\nname = "x"', "needs the key 'run'"),
        (KNOWN + 'name = "smoke"', "needs the key 'expires'"),
        (KNOWN + 'name = "smoke"\nexpires = "next week"', "is not a date"),
        (KNOWN + 'name = "smoek"\nexpires = 2030-01-01', "did you mean 'smoke'"),
        ('require_baseline = "no"\n' + COMMAND, "true or false"),
        ("keep = 0\n" + COMMAND, "from 1 up"),
        ('target = "card"', "nothing to run"),
        ("target = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(path, text, message):
    path.write_text(text)
    with pytest.raises(UserError) as refusal:
        read_suite(path)
    assert message in str(refusal.value) and str(path) in str(refusal.value)


def test_a_bad_suite_file_exits_125_and_leaves_nothing(path):
    path.write_text(COMMAND)
    done = support.devrun("suite", path, cwd=path.parent)
    assert (done.returncode, "never picks its target" in done.stderr) == (125, True)
    assert not (path.parent / "logs").exists()


def test_a_bom_crlf_and_other_letter_case_change_nothing(path):
    text = 'target = "card"\nrequire_baseline = true\n[[probe]]\npath = "probe_a.py"\nargs = "--seed 3"\n'
    path.write_text(text)
    clean = read_suite(path)
    saved = text.replace("\n", "\r\n").replace("card", "Card").replace("require_baseline", "Require-Baseline")
    path.write_text(saved, encoding="utf-8-sig")
    assert read_suite(path) == clean


def test_a_flag_wins_over_the_suite_file_which_wins_over_the_project(path):
    (path.parent / "pyproject.toml").write_text('[tool.devrun]\ntarget = "emu"\ntimeout = 1\nstall = 2\ngrace = 3\n')
    path.write_text(f'target = "card"\ntimeout = "1m"\nstall = 20\n{COMMAND}stall = 40\n')

    def chosen(*flags):
        settings = from_arguments(parser_for("suite").parse([str(path), *flags])).by_entry["smoke"]
        return settings.target, settings.timeout, settings.stall, settings.grace

    assert chosen() == ("card", 60, 40, 3)
    assert chosen("--target", "sim", "--stall", "300") == ("sim", 60, 300, 3)
    with pytest.raises(UserError, match="never picks"):
        chosen("--target", "auto")


def test_the_shipped_suite_holds_every_probe_and_names_the_card():
    suite = read_suite(support.ROOT / "probes/nightly.toml")
    assert suite.target == "card"
    needs_several_chips = "probe_mesh"
    assert {*suite.entries, needs_several_chips} == {
        script.stem for script in (support.ROOT / "probes").glob("probe_*.py")
    }


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflows_pass_actionlint():
    workflows = sorted(map(os.fspath, (support.ROOT / ".github/workflows").glob("*.yml")))
    assert len(workflows) == 2
    config = ["-config-file", support.ROOT / ".github/actionlint.yaml"]
    done = subprocess.run(["actionlint", *config, *workflows], cwd=support.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
