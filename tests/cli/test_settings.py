"""Flags, variables and pyproject.toml, and what a mistake in them gets."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun import settings
from devrun.cli.main import COMMANDS, main, parser_for
from devrun.errors import UserError
from support import DEVRUN, devrun
from support.cards import Host


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def resolve(**flags):
    return settings.resolve(argparse.Namespace(**flags))


def test_a_flag_beats_a_variable_which_beats_the_project_file(monkeypatch):
    Path("pyproject.toml").write_text('[tool.devrun]\ntimeout = "15m"\nstall = 7\nlock-timeout = 1.5\n')
    monkeypatch.setenv("DEVRUN_TIMEOUT", "1h")
    monkeypatch.setenv("DEVRUN_STALL", "8")
    chosen = resolve(timeout="90")
    assert (chosen.timeout, chosen.stall, chosen.lock_timeout, chosen.grace) == (90, 8, 1.5, 5)


def test_the_project_file_is_found_from_below_and_its_paths_count_from_it(tmp_path, monkeypatch):
    text = '\ufeff[tool.devrun]\r\nlog_dir = "out"\r\ndevice = [0, 2]\r\ncabled = [[0, 1], [2]]\r\nwatcher = true\r\n'
    Path("pyproject.toml").write_bytes(text.encode())
    (tmp_path / "below").mkdir()
    monkeypatch.chdir("below")
    chosen = resolve()
    assert (chosen.log_dir, chosen.device, chosen.cabled, chosen.watcher) == (tmp_path / "out", "0,2", "0,1;2", 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[tool.devrun]\ntimout = 5", "no key 'timout'; did you mean 'timeout'"),
        (b"[tool.devrun]\nstall = -1", r"\[tool.devrun\] stall: '-1' is not a time"),
        (b"[tool.devrun]\nhealth_cmd = true", "must be a string"),
        (b"[tool.devrun]\nreset_cmd = ['tt-smi', '-r']", "must be a string"),
        (b"[tool.devrun\n", "not valid TOML.*line 1"),
        (b"[tool]\ndevrun = 3", "must be a table"),
        ("[tool.devrun]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_project_file_is_named_with_its_cause(content, words):
    Path("pyproject.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"pyproject.toml: .*{words}"):
        resolve()


@given(st.integers(0, 99), st.integers(0, 999), st.integers(0, 9999))
def test_a_time_is_the_sum_of_its_parts(hours, minutes, seconds):
    assert settings.duration(f"{hours}H {minutes}m{seconds}") == hours * 3600 + minutes * 60 + seconds


@given(st.text("0123456789.-+ehmsdinfa ", max_size=60))
def test_any_text_is_a_finite_time_or_is_refused(text):
    try:
        seconds = settings.duration(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert 0 <= seconds < 1e8


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("--timout 5 -- true", "did you mean '--timeout'"),
        ("--target simm -- true", "did you mean 'sim'"),
        ("triaje", "did you mean 'triage'"),
        ("--log-dir x statsu", "did you mean 'status'"),
        ("status --jsno", "did you mean '--json'"),
        ("python probe.py", "write devrun -- python probe.py\n"),
        ("-t 5 python -u probe.py", "write devrun -t 5 -- python -u probe.py\n"),
        ("--watcher python probe.py", "write devrun --watcher -- python probe.py\n"),
        ("--watcher 2 probe.py --small", "write devrun --watcher 2 -- python probe.py --small\n"),
        ("run -t 5 -- true", "write devrun -t 5 -- true\n"),
        ("sleep 1", "write devrun -- sleep 1)"),
        ("version", "did you mean '--version'"),
        ("help triaje", "did you mean 'triage'"),
        ("-timeout 5 -- true", "did you mean '--timeout'"),
        ("completion bsh", "did you mean 'bash'"),
        ("bringup probe.py --small", "options go after --"),
        ("-t 5x -- true", "'5x' is not a time"),
        ("-t nan -- true", "'nan' is not a time"),
        ("--repeat 0 -- true", "from 1 up"),
        ("--health-cmd= -- true", "empty"),
        ("-t 5 --", "nothing to run"),
        ("", "nothing to run"),
    ],
)
def test_a_mistake_exits_125_with_the_way_to_put_it_right(words, answer, capsys):
    assert main(words.split()) == 125
    assert answer in capsys.readouterr().err
    assert not Path("logs").exists()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([name, "--help"])
    assert (ended.value.code, f"usage: devrun {name}" in capsys.readouterr().out) == (0, True)


def environment_of(tmp_path, *options, env=None, inside=()):
    show = ["python", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    return json.loads(devrun(*options, "--", *inside, *show, cwd=tmp_path, env=env).stdout)


@pytest.mark.parametrize(("option", "value"), [("--watcher", "1"), ("--watcher=2", "2"), ("--watcher=0.5", "500ms")])
def test_the_watcher_gets_an_interval_that_the_runtime_can_read(tmp_path, option, value):
    found = environment_of(tmp_path, option)
    assert (found["TT_METAL_WATCHER"], found["TT_METAL_WATCHER_DISABLE_PAUSE"]) == (value, "1")


def test_a_watcher_that_is_off_is_unset_since_even_0_turns_it_on(tmp_path):
    assert "TT_METAL_WATCHER" not in environment_of(tmp_path, env={"DEVRUN_WATCHER": "0"})


def test_variables_that_the_user_set_are_kept(tmp_path):
    names = ("TT_METAL_WATCHER", "TT_METAL_CACHE", "TT_METAL_LOGS_PATH", "TT_METAL_OPERATION_TIMEOUT_SECONDS")
    found = environment_of(tmp_path, "--watcher", env=dict.fromkeys((*names, "PYTHONPATH"), "7"))
    assert [found[name] for name in names] == ["7"] * 4
    assert found["PYTHONPATH"].endswith(":7")


def test_an_inner_run_does_not_take_the_outer_runs_settings_for_the_users(tmp_path):
    found = environment_of(tmp_path, "--stall", 9, inside=[*DEVRUN, "--stall", "4", "--"])
    assert (found["TT_METAL_OPERATION_TIMEOUT_SECONDS"], len(found["PYTHONPATH"].split(":"))) == ("4", 2)


def test_another_python_can_import_devrun_and_gets_nothing_else_of_ours(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "theirs"], check=True)
    code = "import sys, devrun.wire.events, importlib.util as u; print(sys.prefix, u.find_spec('psutil'))"
    result = devrun("--python", "theirs/bin/python", "--", "env", "PYTHONPATH=src", "python", "-c", code, cwd=tmp_path)
    assert result.stdout == f"{tmp_path / 'theirs'} None\n"


def test_a_home_that_cannot_be_written_stops_nothing(tmp_path):
    assert (
        devrun("--", "python", "-c", "import devrun", cwd=tmp_path, env={"XDG_CACHE_HOME": "/dev/null"}).returncode == 0
    )


@pytest.mark.parametrize(
    ("words", "usage"), [("help", "usage: devrun [OPTIONS]"), ("help suite", "usage: devrun suite")]
)
def test_help_is_also_a_word_and_fits_a_narrow_terminal(words, usage, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    with pytest.raises(SystemExit):
        main(words.split())
    text = capsys.readouterr().out
    assert text.startswith(usage)
    prose = [line for line in text.partition("\n\n")[2].splitlines() if not line.startswith("  -")]
    assert max(map(len, prose)) <= 40


def test_a_script_that_cannot_be_started_by_itself_is_told_to_name_python(tmp_path):
    Path("probe.py").write_text("")
    result = devrun("--", "./probe.py", cwd=tmp_path)
    assert (result.returncode, "write python ./probe.py" in result.stderr) == (126, True)


def test_on_a_card_a_missing_python_is_answered_with_the_option_that_names_one(tmp_path):
    result = Host(tmp_path).devrun("--", "python", "probe.py", env={"PATH": str(tmp_path)})
    assert (result.returncode, "or give --python" in result.stderr) == (127, True)


def test_runs_stay_out_of_the_users_commits_and_history_does_not(tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    devrun("--", "true", cwd=tmp_path)
    Path("logs/history").mkdir()
    Path("logs/history/accepted.json").touch()
    assert subprocess.check_output(["git", "status", "-suall"], text=True) == "?? logs/history/accepted.json\n"


def test_a_gitignore_of_the_users_own_is_left_as_it_is(tmp_path):
    Path(".gitignore").write_text("mine\n")
    devrun("--log-dir", ".", "--", "true", cwd=tmp_path)
    assert Path(".gitignore").read_text() == "mine\n"


def test_a_value_that_is_an_options_letter_is_a_value():
    assert parser_for("gate").parse(["h", "--baseline", "h"]).baseline == Path("h")


def test_in_a_narrow_terminal_no_figure_is_split_and_a_command_stays_whole(tmp_path):
    Path("nights").mkdir()
    for name, time in {"nights/1.jsonl": 1.125, "now.jsonl": 2.625}.items():
        Path(name).write_text(json.dumps({"case": "a_case", "ms_kernel": time}))
    words = [*DEVRUN[1:], "gate", "now.jsonl", "--baseline", "nights"]
    environ = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    lines = pexpect.spawn(DEVRUN[0], words, env=environ, dimensions=(24, 40), timeout=120).read().decode().splitlines()
    [too_long] = [line for line in lines if len(line) > 40]
    assert too_long.endswith("devrun gate now.jsonl --baseline nights --accept --reason TEXT")
    assert "1.125 -> 2.625" in " ".join(" ".join(lines).split())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("DEVRUN_DEVICES", "DEVRUN_DEVICE"), ("DEVRUN_LOGDIR", "DEVRUN_LOG_DIR"), ("devrun_stall", "DEVRUN_STALL")],
)
def test_a_mistyped_variable_is_refused_and_one_that_is_like_no_setting_is_not(monkeypatch, typed, meant):
    monkeypatch.setenv("DEVRUN_HOME", "/shared")
    assert resolve() == settings.Settings()
    monkeypatch.setenv(typed, "1")
    with pytest.raises(UserError, match=f"{typed} is not a setting; did you mean '{meant}'"):
        resolve()


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("suite probes/nightyl.toml", "probes/nightly.toml"),
        ("suite porbes/nightly.toml", "probes/nightly.toml"),
        ("report kept/lastest", "kept/latest"),
        ("triage kept/lastest", "kept/latest"),
        ("gate kept/lastest --baseline kept", "kept/latest"),
    ],
)
def test_a_mistyped_path_gets_the_nearest_one(words, meant, capsys):
    for name in ("probes/nightly.toml", "kept/latest/run.json"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    assert main(words.split())
    assert f"did you mean '{meant}" in capsys.readouterr().err


def test_doctor_says_what_a_card_lacks_and_how_to_fix_it(tmp_path):
    result = Host(tmp_path).devrun("doctor", "--json", "--python", sys.executable)
    report = json.loads(result.stdout)
    [lack] = [check for check in report["checks"] if check["needed"] and not check["ok"]]
    assert (result.returncode, report["target"], lack["subject"]) == (1, "card", "ttnn")
    assert "--python" in lack["cure"]


def test_doctor_finds_the_emulation_ready_and_fits_a_narrow_terminal(tmp_path):
    result = devrun("doctor", cwd=tmp_path, env={"COLUMNS": 50})
    assert (result.returncode, "Ready to run on emu" in result.stdout) == (0, True)
    assert all(len(line) <= 50 or " " not in line.strip() for line in result.stdout.splitlines())
