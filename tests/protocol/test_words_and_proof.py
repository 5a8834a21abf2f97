"""Text is a hint, and only state is proof."""

import pytest

from support import ROOT, last_record
from support.cards import Host
from support.scripts import python

CORE = "Device 0 worker core(x= 2,y= 1) virtual(x=20,y=19)"
ASSERT = f"{CORE}: NCRISC tripped an assert on line 9. Current kernel: kernels/reader.cpp."
NOC = "Watcher detected NOC error and stopped device:"
TIMEOUT = "TIMEOUT: device timeout, potential hang detected, the device is unrecoverable"
OVERFLOW = (
    "Watcher detected stack overflow on Device 0 Core 20-19: NCRISC! Kernel k.cpp uses (at least) all of the stack."
)
DEAD_CARD = "Read 0xffffffff over PCIe ID 0: the board should be reset."
SUBJECT = "a1b2c3 Fix: brisc tripped an assert in reader_unary"
TOOLS = f"""
sys.path.append({str(ROOT / "tests/support")!r})
import runtime
def open_card():
    with open(os.environ["DEVRUN_SYSROOT"] + "/proc/driver/tenstorrent/0/pids", "w") as pids:
        pids.write(str(os.getpid()))
def close_card(*_):
    open(os.environ["DEVRUN_SYSROOT"] + "/proc/driver/tenstorrent/0/pids", "w").close()
    sys.exit()
signal.signal(signal.SIGTERM, close_card)
def watch(dumps):
    os.makedirs(folder := os.environ["TT_METAL_LOGS_PATH"] + "/generated/watcher")
    log = open(folder + "/watcher.log", "w", buffering=1)
    for number in range(dumps):
        log.write(runtime.dump(number, runtime.idle(0)))
        time.sleep(0.3)
    return log
"""


@pytest.fixture
def run(tmp_path):
    host = Host(tmp_path)

    def run(source, *options):
        result = host.devrun("-t", 60, *options, "--", *python(TOOLS + source))
        return result.returncode, last_record(tmp_path)["verdict"], host.story()

    return run


@pytest.mark.slow
@pytest.mark.parametrize("target", ["card", "emu"])
def test_words_alone_end_no_run_and_touch_no_card(run, tmp_path, target):
    words = "\n".join([ASSERT, NOC, TIMEOUT, OVERFLOW, DEAD_CARD])
    assert run(f"print({words!r})\ntime.sleep(0.5)", "--target", target) == (0, "pass", [])
    record = last_record(tmp_path)
    assert (record["findings"], record["reset_advised"], len(record["notes"])) == ([], False, 1)


@pytest.mark.slow
def test_a_sentence_about_a_fault_ends_no_run_even_with_the_card_open(run):
    assert run(f"open_card()\nprint({SUBJECT!r})\ntime.sleep(0.5)\nclose_card()") == (0, "pass", [])


@pytest.mark.slow
def test_a_watcher_that_goes_on_dumping_has_seen_no_fault(run):
    source = f"open_card()\nruntime.watch(runtime.idle)\ntime.sleep(1)\nprint({NOC!r})\ntime.sleep(4)\nclose_card()"
    assert run(source) == (0, "pass", [])


@pytest.mark.slow
def test_a_fault_that_is_quoted_after_the_device_was_closed_is_none(run):
    source = f"log = watch(2)\nlog.write('At 9.0s detach device 0\\n')\nprint({NOC!r})"
    assert run(source) == (0, "pass", [])


@pytest.mark.parametrize(("words", "status", "verdict"), [(ASSERT, 134, "fault"), (TIMEOUT, 124, "hang")])
def test_dying_as_the_runtime_does_bears_the_words_out(run, words, status, verdict):
    assert run(f"print({words!r})\nos.abort()") == (status, verdict, ["reset", "health"])


@pytest.mark.parametrize(
    ("words", "verdict"), [pytest.param(ASSERT, "fault", marks=pytest.mark.slow), (f"caught: {TIMEOUT}", "hang")]
)
def test_having_the_card_open_bears_the_words_out(run, words, verdict):
    source = f"open_card()\nprint({words!r})\nforever()"
    assert run(source)[1:] == (verdict, ["reset", "health"])


@pytest.mark.slow
@pytest.mark.parametrize("then", [pytest.param("forever()", marks=pytest.mark.slow), "os._exit(0)"])
def test_a_watcher_that_stops_dumping_bears_the_words_out(run, then):
    assert run(f"log = watch(3)\nprint({ASSERT!r})\n{then}")[1:] == ("fault", ["reset", "health"])


@pytest.mark.slow
def test_a_stack_overflow_is_a_fault_though_the_command_exits_0(run):
    assert run(f"open_card()\nprint({OVERFLOW!r})\ntime.sleep(1)\nclose_card()") == (1, "fault", [])
