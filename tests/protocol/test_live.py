"""A probe at a terminal."""

import re
import sys

import pexpect
import pytest

import support

PROBE = """
import os, numpy as np
from devrun.probe import Baseline, Input, Probe, Trial
os.write(2, b"2027-01-04 16:06:25.720 | info     |   Metal | Initializing (device.cpp:1)\\n" * 2 * (not os.isatty(1)))
os.write(2, b"2027-01-04 16:06:25.720 | critical |  Always | Not in order (device.cpp:2)\\n")
import ttnn
def setup(device, case):
    print("my own words")
    model = (lambda a, b: a - b) if case["case"] == "wrong" else np.add
    return Trial([Input((32, 32))] * 2, ttnn.add, model, rtol=2**-7, baselines={"other": Baseline(ttnn.add)})
Probe(lambda args: [{"case": name} for name in ("right-and-long", "wrong")], setup).main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "runner", [[*support.DEVRUN, "--"], pytest.param([], marks=pytest.mark.slow)], ids=["devrun", "alone"]
)
def test_a_terminal_gets_aligned_lines_and_a_bar_and_the_log_keeps_the_rest(tmp_path, runner):
    (tmp_path / "probe.py").write_text(PROBE)
    program, *words = *runner, sys.executable, "probe.py"
    written = pexpect.spawn(program, words, cwd=tmp_path, timeout=support.PATIENCE_S, encoding="utf-8").read()
    lines = [re.sub(r"\x1b\[\d*[mK]", "", line).rstrip("\r").rpartition("\r")[2] for line in written.split("\n")]
    right, wrong = (line for line in lines if line.startswith(("pass ", "fail ")))
    assert re.fullmatch(r"pass +right-and-long  error [\d.]+ of [\d.]+ +[\d.]+ ms  other [\d.]+ ms", right)
    assert wrong.index("error") == right.index("error")
    assert ("] 1/2  wrong" in written, any("] 1/2" in line for line in lines)) == (True, False)
    assert [words in written for words in ("my own words", "Not in order", "Initializing", '{"probe"')] == [1, 1, 0, 0]
    if runner:
        kept = (tmp_path / "logs/latest/output.log").read_text()
        assert ("Initializing" in kept, kept.count('{"probe"')) == (True, 2)
