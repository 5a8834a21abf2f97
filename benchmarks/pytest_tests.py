"""What devrun adds to each pytest test, in a plain run and as a suite's cases."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DEVRUN, Line, command_cost

_IN_A_FILE = 100
_TESTS = f"import pytest\n@pytest.mark.parametrize('size', range({_IN_A_FILE}))\ndef test_it(size): pass\n"


def measure() -> Iterator[Line]:
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "tests").mkdir()
            for number in range(count // _IN_A_FILE):
                (folder / f"tests/test_{number}.py").write_text(_TESTS)
            (folder / "suite.toml").write_text('target = "emu"\n[[pytest]]\npath = "tests"\n')
            plain = command_cost([sys.executable, "-m", "pytest", "tests"], cwd=folder, repeats=2)
            for work, words in (
                ("under --keep-going", ["--keep-going", "--", "pytest", "tests"]),
                ("as a suite, with gate and reports", ["suite", "suite.toml"]),
            ):
                ours = command_cost([DEVRUN, *words], cwd=folder, repeats=2)
                more_ms = (ours.seconds - plain.seconds) / count * 1000
                goal, met = ("at most 1 ms more a test", more_ms <= 1) if count == 10_000 else ("", None)
                yield Line(
                    f"{count:,} tests {work}", f"{ours} ({more_ms:.2f} ms more each)", "pytest", plain, goal, met
                )
