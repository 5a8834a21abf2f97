"""What the suite adds to each command, beside `xargs timeout`, and what four cards gain over one."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DEVRUN, ROOT, Cost, Line, command_cost

_CASES, _CASE_S = 16, 3
_PROBE = f"""
import sys, time
from devrun.wire import events

names = [f"case{{number}}" for number in range({_CASES})]
if "--list" in sys.argv:
    sys.exit(print(*names, sep="\\n"))
for name in sys.argv[2::2] or names:
    events.send(events.CaseStarted(name, {{}}))
    time.sleep({_CASE_S})
    events.send(events.CaseEnded({{"case": name, "status": "pass"}}))
"""
_STAGE = "import sys; from support.cards import Host; Host(sys.argv[1], 4)"


def measure() -> Iterator[Line]:
    for commands in (1_000, 10_000):
        yield from _trivial_commands(commands)
    yield _four_cards()


def _trivial_commands(count: int) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # As a suite is run: in a checkout, whose commit each run records.
        git = ["git", "-C", scratch, "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message", "empty"], check=True)
        entries = (f'[[command]]\nname = "c{number}"\nrun = ["true"]\n' for number in range(count))
        (folder / "suite.toml").write_text('target = "emu"\n' + "".join(entries))
        (folder / "commands").write_text("true\n" * count)
        repeats = 3 if count <= 1_000 else 1
        ours = command_cost([DEVRUN, "suite", "suite.toml"], cwd=folder, repeats=repeats)
        theirs = command_cost(["xargs", "-a", "commands", "-n", "1", "timeout", "900"], cwd=folder, repeats=repeats)
        report = command_cost([DEVRUN, "report", "--out", "report"], cwd=folder, repeats=repeats)
    more_ms = (ours.seconds - theirs.seconds) / count * 1000
    work, goal = f"a suite of {count:,} trivial commands, with gate and reports", "at most 20 ms more a command"
    yield Line(work, f"{ours} ({more_ms:.1f} ms more each)", "xargs timeout", Cost(theirs.seconds), goal, more_ms <= 20)
    yield Line("its report alone", report, "", "", "under 3 s", report.seconds < 3)


def _four_cards() -> Line:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run([sys.executable, "-c", _STAGE, folder], cwd=ROOT / "tests", check=True)
        (folder / "probe.py").write_text(_PROBE)
        (folder / "suite.toml").write_text('target = "card"\n[[probe]]\npath = "probe.py"\n')
        env = {"DEVRUN_SYSROOT": str(folder / "sysroot"), "DEVRUN_PYTHON": sys.executable}
        four, one = (
            command_cost([DEVRUN, "suite", "suite.toml", "--device", cards], cwd=folder, env=env, repeats=1)
            for cards in ("0,1,2,3", "0")
        )
    gain = one.seconds / four.seconds
    work = f"{_CASES} cases of {_CASE_S} s on four staged cards"
    return Line(work, f"{four} ({gain:.2f} times as fast)", "one staged card", one, "3.5 times as fast", gain >= 3.5)
