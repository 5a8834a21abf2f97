import shlex

from devrun.report.reproduce import invocation
from devrun.results.record import Run, Verdict
from support import devrun, last_record


def words(case, planned):
    run = Run(
        command=["python", "p.py", "--case=k*"], target="emu", verdict=Verdict.FAIL, probe="p", seed=3, planned=planned
    )
    return invocation(run, case).command[2:]


def test_only_the_first_case_is_run_alone():
    assert words("k0", ["k0", "k1", "k2"]) == ["--case", "k0", "--seed", "3"]
    assert words("k1", ["k0", "k1", "k2"]) == ["--case", "k0", "--case", "k1", "--seed", "3"]
    assert words("k40", [f"k{number}" for number in range(50)]) == ["--case=k*", "--seed", "3"]


def test_it_carries_the_users_variables_and_settings_and_none_of_devruns_own(tmp_path):
    env = {"TT_METAL_SLOW_DISPATCH_MODE": "a b", "TT_API_KEY": "x", "DEVRUN_STALL": "7", "CI": "1"}
    devrun("--repeat", 5, "--", "false", cwd=tmp_path, env=env)
    line = [word for word in shlex.split(last_record(tmp_path)["reproduce"]) if not word.startswith("OMP_")]
    assert line == [
        "env",
        "TT_METAL_SLOW_DISPATCH_MODE=a b",
        *["devrun", "--target", "emu", "--stall", "7", "--repeat", "5", "--", "false"],
    ]
