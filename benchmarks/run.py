"""Measure devrun beside its peers: `bin/bench [NAME...]` prints a Markdown table."""

import importlib
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def print_lines(name: str) -> None:
    for line in importlib.import_module(f"benchmarks.{name}").measure():
        met = {True: "yes", False: "**no**", None: ""}[line.met]
        print(f"| {line.work} | {line.ours} | {line.peer} | {line.theirs} | {line.goal} | {met} |", flush=True)


def main(asked: list[str]) -> int:
    known = [path.stem for path in sorted(HERE.glob("*.py")) if "\ndef measure(" in path.read_text()]
    if not set(asked) <= set(known):
        print(f"choose from {', '.join(known)}", file=sys.stderr)
        return 2
    print("| Work | devrun | Peer | Peer's figure | Goal | Met |\n|---|---|---|---|---|---|", flush=True)
    # A process each, so that one benchmark's imports do not count toward another's memory.
    scripts = [f"from benchmarks.run import print_lines; print_lines({name!r})" for name in asked or known]
    return max(subprocess.call([sys.executable, "-c", script], cwd=HERE.parent) != 0 for script in scripts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
