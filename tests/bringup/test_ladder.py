"""The ladder."""

import json

import pytest

from devrun.bringup import ladder as bringup
from devrun.results.folder import latest_run, read_run
from devrun.settings import Settings
from devrun.wire.rows import NOT_MODELLED
from support import ROOT, devrun
from support.cards import Host

PROBE = """
import json, os, sys
print(" ".join(sys.argv[1:]), "watched" * ("TT_METAL_WATCHER" in os.environ), file=open("calls", "a"))
if os.environ.get("FAIL_AT") in sys.argv:
    sys.exit(3)
print(json.dumps({"case": os.environ.get("CASE", "one"), "ms_kernel": float(os.environ.get("MS", 1))}))
"""


@pytest.fixture
def host(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    return Host(tmp_path)


def climb(host, *arguments, **env):
    result = host.devrun("bringup", "--json", "probe.py", *arguments, env=env)
    return result.returncode, [step["verdict"] for step in json.loads(result.stdout)["steps"]]


def calls(host):
    return [line.split() for line in (host.folder / "calls").read_text().splitlines()]


@pytest.mark.slow
def test_on_a_card_only_the_small_run_is_watched_and_only_the_last_is_timed(host):
    assert climb(host, "--", "--terms=1", TT_METAL_WATCHER="5") == (0, ["pass", "pass", "pass", "not_gated"])
    assert calls(host) == [["--terms=1", "--small", "watched"], ["--terms=1", "--no-time"], ["--terms=1"]]


@pytest.mark.slow
def test_the_first_bad_step_ends_the_climb(host):
    assert climb(host, FAIL_AT="--no-time") == (3, ["pass", "fail", "not_run", "not_run"])
    assert len(calls(host)) == 2


@pytest.mark.slow
def test_a_slowdown_fails_the_gate_until_the_printed_command_accepts_it(host):
    climb(host, CASE="another")
    climb(host)
    assert climb(host) == (0, ["pass"] * 4)
    assert climb(host, MS=2) == (1, ["pass", "pass", "pass", "regressed"])
    hint = next(
        line for line in host.devrun("bringup", "probe.py", env={"MS": 2}).stdout.split("\n") if "--accept" in line
    )
    assert host.devrun(*hint.partition("devrun ")[2].partition(" --reason")[0].split(), "--reason", "x").returncode == 0
    assert climb(host, MS=2) == (0, ["pass"] * 4)
    assert climb(host, MS=2, CASE="another")[0] == 1, "a case that was not run keeps its level"


@pytest.mark.slow
def test_a_named_baseline_with_nothing_to_compare_is_no_pass_and_is_not_written_to(host):
    (host.folder / "nights").mkdir()
    assert climb(host, "--baseline", "nights") == (2, ["pass", "pass", "pass", "no_baseline"])
    assert list((host.folder / "nights").iterdir()) == []


def test_a_mistyped_probe_gets_the_nearest_one(host):
    result = host.devrun("bringup", "prboe.py")
    assert (result.returncode, "did you mean 'probe.py'" in result.stderr) == (125, True)


UNMODELLED = {"case": "a", "status": "error", "error": f"AttributeError: {NOT_MODELLED} ttnn.generic_op."}


@pytest.mark.parametrize(
    ("target", "rows", "last_words", "verdicts"),
    [
        ("auto", [UNMODELLED], "1", "not_exercised not_run pass pass not_run not_gated not_gated"),
        ("auto", [], "raise", "not_exercised not_run pass pass not_run not_gated not_gated"),
        ("auto", [UNMODELLED, {"case": "b", "status": "fail"}], "1", "fail" + " not_run" * 6),
        ("auto", [], "1", "fail" + " not_run" * 6),
        ("emu", [UNMODELLED], "1", "fail not_run not_run"),
    ],
)
def test_only_a_call_that_the_emulation_lacks_is_left_to_real_ttnn(
    tmp_path, monkeypatch, target, rows, last_words, verdicts
):
    def run_on_the_emulation(command, settings):
        script = "".join(f"print({json.dumps(row)!r})\n" for row in rows)
        script += f"raise AttributeError({NOT_MODELLED!r})" if last_words == "raise" else "exit(1)"
        (tmp_path / "probe.py").write_text(script if settings.target == "emu" else "")
        words = ["--target=emu", "--log-dir", settings.log_dir, "--", *command]
        devrun(*words, cwd=tmp_path)
        return read_run(latest_run(settings.log_dir))

    monkeypatch.setattr(bringup, "execute_repeatedly", run_on_the_emulation)
    (tmp_path / "probe.py").touch()
    result = bringup.climb(tmp_path / "probe.py", [], Settings(target=target, log_dir=tmp_path / "logs"), None)
    assert [step.verdict for step in result.steps] == verdicts.split()


@pytest.mark.sim
@pytest.mark.dry
def test_a_kernel_in_cpp_climbs_past_the_emulation(tmp_path):
    result = devrun("bringup", ROOT / "docs/examples/probe_negate.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [line.split()[1] for line in result.stdout.splitlines() if line.startswith("pass")] == ["dry", "sim"]
    assert "Values were not checked at full size" in result.stdout


@pytest.mark.sim
@pytest.mark.dry
def test_without_a_card_it_climbs_emu_dry_and_sim_and_says_that_nothing_ran_on_hardware(tmp_path):
    result = devrun("bringup", ROOT / "probes/probe_upk.py", "--", "--case", "kron*", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [line.split()[1] for line in result.stdout.splitlines() if line.startswith("pass")] == [
        "emu",
        "emu",
        "dry",
        "sim",
    ]
    assert result.stdout.rstrip().endswith("Nothing ran on hardware.")
