import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.report.findings import brief, render
from devrun.results.finding import Finding
from devrun.results.schema import salvage
from devrun.triage import catalogue
from devrun.triage.logs import read_text
from devrun.triage.stall import StallTracker
from devrun.wire.rows import dumps
from support.watcher_text import NOC_FAULT, SERVICES, TIMEOUT, log, record

STATE = record(0, 0) + record(1, 0, "CWFW,CRBW,UPMW,MWDW,K") + SERVICES
SEED = (
    log(STATE, STATE)
    + NOC_FAULT
    + TIMEOUT
    + "Core (x=3,y=2):    R,NSW,R,R,R rmsg:D0G|bNT smsg:GGGG k_ids:5|6|7\n"
    + "Watcher detected stack overflow on Device 0 Core 18-18: BRISC! Kernel a.cpp uses it\n"
    + "Not enough space to allocate 9 B L1 buffer across 2 banks, where each bank needs to store 5 B (free: 1 B)\n"
    + "trisc0 build failed. Log: a.cpp:1:2: error: no\nTraceback (most recent call last):\nKeyError: 1\n"
    + "a.py::test_b[1] E   RuntimeError: TT_FATAL @ /ttnn/operations/x/a.cpp:1: b\ninfo:\nodd\n"
    + "backtrace:\n --- tt::f()\n"
    + "FAILED a.py::test_b - AssertionError: PCC: 0.5, PCC check failed\n/a.cpp:1: Failure\n[  FAILED  ] A.B\n"
    + 'Fatal Python error: Bus error\n  File "a.py", line 1 in f\n#0  0x1 in tt::f () at a.cpp:1\n'
    + "[ 1] a(_ZN2tt1fE+0x1)\n"
    + '{"log":"Fabric Router Sync: Timeout after 1 ms got 0xa0b0c0d0\\n"}\nBUG: x\nRIP: 0010:f+0x1/0x2 [tenstorrent]\n'
    + 'dump_callstacks.py:\n0,"1-1 (0,0)",brisc,3,reader,0,GO,False,X,0x10,\\n#0 0x10 in f () at ./a.cpp 3:1\n'
    + 'abc,4,#0 0x10 in cb_wait_front () at ./a.cpp 3:1,1,brisc,0,"0:1-1 (0,0)"\n│ 1,1 │ BRISC │ 8:abc │\n'
    + "dump_lightweight_asserts.py:\n│ 0 │ 1-1 (0,0) │ trisc0 │ mm │ ASSERT(x) │\ncheck_core_magic.py:\n  fail\n  odd\n"
)
OFFSETS = st.integers(0, len(SEED))
PIECES = st.one_of(
    st.builds(lambda start, length: SEED[start : start + length], OFFSETS, st.integers(0, 400)),
    st.sampled_from([anchor.decode() for anchor in catalogue.ALL_WORDS]),
    st.sampled_from(["\n", "\r", "|", ",", " ", "9" * 5000, "\x1b[", "\x00", "٣", "²"]),
    st.text(max_size=4),
)
EDITS = st.lists(st.tuples(OFFSETS, st.integers(0, 12), PIECES), max_size=25)


def read_every_way(text):
    tracker = StallTracker()
    for now in range(2):
        tracker.feed(text.encode(), now)
    findings = [*read_text(text), *tracker.stuck(1), *tracker.suspects()]
    render(findings)
    for finding in findings:
        assert len(brief(finding).splitlines()) <= 3 + bool(finding.case) + bool(finding.python_line)
        assert salvage(Finding, json.loads(dumps(finding))) == finding


def damaged(edits):
    text = SEED
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    return text


@pytest.mark.slow
@given(EDITS)
def test_no_damage_gives_a_traceback(edits):
    read_every_way(damaged(edits))


@pytest.mark.slow
@settings(max_examples=1500)
@given(EDITS.map(damaged) | st.lists(PIECES, max_size=30).map("".join))
def test_no_jumble_gives_a_traceback(text):
    read_every_way(text)


def cpu_seconds(text):
    started = time.process_time()
    read_every_way(text)
    return time.process_time() - started


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        " ",
        "9",
        "\n",
        "\x1b[1;",
        "core(x= 1,y= 1): rmsg:D0G|B ",
        "Core (x=1,y=1): K rmsg:D0G|B\n",
        "Dump #1 at 1s\nCore (x=1,y=1): K rmsg:D0G|B\n",
        "At 1s detach device 1\n",
        "k_id[1]: ",
        "Traceback (most recent call last):\n",
        "brisc build failed a:1",
        "TT_THROW @ ",
        "RuntimeError: TT_FATAL @ /a.cpp:1: x\ninfo:\nodd and\n",
        "FAILED a.py::test_b[",
        "#0  0x1 in tt::f<",
        "Fatal Python error: Segmentation fault\n",
        "Timed out after waiting 1 ",
        "[1,0]<stdout>: ",
        "_ZN9",
        "#0 0x1 in f () at a.cpp 1:1,2,brisc,0,0:1-1 (0,0), ",
        "│ 1,1 │ BRISC │ 8:abc │ #0 0x1 in kernel_main () at a.cpp 1:1\n",
        "no a b c expected allclose pcc ",
        "#1 f() at a",
        "Op Id,Op Name,Op Params\n1,a,b\n",
        "Waiting for lock 'A' which is currently held\n",
        '0,"1-1 (0,0)",brisc,3,a,0,GO,#0 0x1 in f ',
        '0,"1-1 (0,0)",brisc,3,abc,0,GO,False,X,\n',
    ],
)
def test_time_grows_no_faster_than_the_input(unit):
    """Sixteen times the input would take 256 times as long if any step were quadratic."""
    small, large = (SEED + unit * (size // len(unit)) for size in (20_000, 320_000))
    read_every_way(small)
    assert cpu_seconds(large) < 80 * cpu_seconds(small)
