"""How many planted faults devrun's checks catch, beside a plain script's and a correlation.

`python -m benchmarks.fault_matrix` prints the table of docs/accuracy.md.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

from benchmarks.measure import ROOT, Line

sys.path.insert(0, str(ROOT / "lib/devrun/emu/site"))  # also where a real ttnn is installed
sys.path.insert(0, str(ROOT / "tests"))

from support.fault_matrix import FAULTS, catches, count, table  # type: ignore[import-not-found]


def measure() -> Iterator[Line]:
    counts = {judge: count(by_fault) for judge, by_fault in catches().items()}
    ours, work = counts.pop("devrun"), f"planted faults caught, of {len(FAULTS)}"
    for peer, theirs in counts.items():
        yield Line(work, ours, peer.lower(), theirs, "all", ours == len(FAULTS))


if __name__ == "__main__":
    print(table(), end="")
