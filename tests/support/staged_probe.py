"""A probe without torch or ttnn, which speaks as the harness does. A case's name says what it does.

It notes each case that it starts in `story`, in the working folder, and takes a case's time from `times/CASE`:
one number a run, of which the last repeats.
"""

import argparse
import fnmatch
import json
import os
import signal
import sys
import time
from pathlib import Path

from devrun.wire import events

CARD = os.environ.get("TT_VISIBLE_DEVICES")
WATCHER = "TT_METAL_WATCHER" in os.environ


def note(kind, case):
    with Path("story").open("a") as story:
        story.write(json.dumps([kind, case, CARD, WATCHER]) + "\n")


def wait_for(condition):
    while not condition():
        time.sleep(0.01)


def hang():
    if CARD:
        Path(os.environ["DEVRUN_SYSROOT"], "hung", CARD).touch()
    events.send(events.DispatchTimedOut())
    signal.pause()


def measure(case):
    path = Path("times", case)
    if not path.exists():
        return {}
    first, *rest = path.read_text().split()
    path.write_text(" ".join(rest or [first]))
    return {"ms_kernel": float(first)}


def act(case):
    """Returns the status."""
    if Path(f"mended-{case}").exists():
        return "pass"
    word, _, number = case.partition("-")
    if word == "hang" or (word == "flaky" and not WATCHER):
        hang()
    elif word == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif word == "wait":
        wait_for(Path(f"go-{case}").exists)
    elif word == "meet":
        Path(f"here-{case}").touch()
        wait_for(lambda: len(list(Path().glob("here-*"))) >= 4)
    elif word == "sleep":
        time.sleep(float(number.partition("-")[0]))
    return word if word in ("fail", "error") else "pass"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--case", action="append", default=[])
    parser.add_argument("--skip", action="append", default=[])
    parser.add_argument("--seed")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--before", default="", help="code to run before the first case")
    parser.add_argument("--after", default="", help="code to run after the last")
    args = parser.parse_args()
    cases = [name for name in args.names if any(fnmatch.fnmatch(name, glob) for glob in args.case or ["*"])]
    cases = [name for name in cases if name not in args.skip]
    if args.list:
        sys.stdout.writelines(f"{case}\n" for case in cases)
        return 0
    events.send(events.ProbeStarted("staged", 0, {"ttnn": os.environ.get("STAGED_TTNN", "1.0")}))
    exec(args.before)
    statuses = []
    for case in cases:
        row = {"probe": "staged", "case": case, "seed": 0, "status": "not_run", "checks": {}}
        if "error" not in statuses:
            events.send(events.CaseStarted(case, {}))
            note("start", case)
            row |= {"status": act(case), **measure(case)}
            note("end", case)
        statuses.append(row["status"])
        events.send(events.CaseEnded(row))
    exec(args.after)
    return int(set(statuses) != {"pass"})


sys.exit(main())
