"""The three proofs of a hang, and everything that looks like one and is not."""

import ctypes
import os
import signal
import subprocess
import time

import pytest

from support import ROOT, alive, devrun, finish, last_record, last_rows, runtime, start, wait_until
from support.scripts import await_ready, processes_in, python, read_until

STALL_S = 0.5
PATIENT_S = 1.2
"""The limit for a healthy command, which a busy machine may keep off the CPU for a while."""
LONG_S = 2
IMPORTS = f"""
sys.path.append({str(ROOT / "tests/support")!r})
import runtime
from devrun.wire import debugging, events
debugging.allow_inspection()
"""
HOOK = 'os.system(os.environ["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"])'
CORE = "Device 0 worker core(x= 2,y= 1) virtual(x=20,y=19)"
ASSERT = f"""
runtime.say("Watcher stopped the device due to tripped assert, see watcher log for more details")
runtime.say("{CORE}: NCRISC tripped an assert on line 9. Current kernel: kernels/reader.cpp.")
"""
LOGGED_OVERFLOW = (
    "Stack usage summary:\n\tNCRISC highest stack usage: 0 bytes free, on core 20-19, running kernel k.cpp (OVERFLOW)\n"
)


def begin(tmp_path, source, *options, **popen):
    (tmp_path / "job.py").write_text(python(IMPORTS + source)[-1])
    return start("--stall", STALL_S, "-t", 100, *options, "--", "python", "job.py", cwd=tmp_path, **popen)


def run(tmp_path, source, *options, **popen):
    result = finish(begin(tmp_path, source, *options, **popen))
    assert processes_in(tmp_path) == []
    return result, last_record(tmp_path)


def where(finding):
    return [finding[key] for key in ("kind", "device", "core", "risc", "waypoint", "kernel")]


def line_of(tmp_path, text):
    return 1 + (tmp_path / "job.py").read_text().splitlines().index(text)


@pytest.mark.slow
def test_a_core_that_stands_still_is_a_hang_though_the_watcher_keeps_printing(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/reader.cpp").write_text("void kernel_main() {}\n")
    result, record = run(tmp_path, "runtime.watch(runtime.stuck)\ntime.sleep(999)")
    assert (result.returncode, record["verdict"], record["watcher"]) == (124, "hang", True)
    assert where(record["findings"][0]) == ["hang", 0, [2, 1], "ncrisc", "CRBW", "kernels/reader.cpp"]
    assert record["python_line"].endswith(f"job.py:{line_of(tmp_path, 'time.sleep(999)')} in <module>")
    for words in ("ncrisc", "CRBW", "reader.cpp", "job.py:", "logs/runs/", "reproduce"):
        assert words.lower() in result.stderr.lower()
    evidence = tmp_path / "logs/latest/evidence"
    assert "CRBW" in (evidence / "watcher.log").read_text()
    assert "job.py" in (evidence / "processes.txt").read_text()
    assert "sleep" in (evidence / "stacks.txt").read_text()
    assert (evidence / "kernels/reader.cpp").read_text() == "void kernel_main() {}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "watch",
    ["announce=False", "path='elsewhere/watcher.log'", "path=os.chdir('logs') or 'relative/watcher.log'"],
    ids=["never announced", "announced elsewhere", "announced from another folder"],
)
def test_the_watcher_log_is_found(tmp_path, watch):
    assert run(tmp_path, f"runtime.watch(runtime.stuck, {watch})\nforever()")[1]["verdict"] == "hang"


def test_the_dispatch_timeout_is_a_hang_and_its_hook_keeps_the_process_alive_for_evidence(tmp_path):
    result, record = run(tmp_path, f"print(os.environ['TT_METAL_OPERATION_TIMEOUT_SECONDS'])\n{HOOK}\nprint('on')")
    assert (result.returncode, result.stdout, record["verdict"]) == (124, "0.5\n", "hang")
    assert record["python_line"].endswith(f"job.py:{line_of(tmp_path, HOOK)} in <module>")
    assert record["reset_advised"]


def test_the_hook_returns_at_once_when_devrun_is_gone(tmp_path):
    result, _ = run(tmp_path, f"os.environ['DEVRUN_EVENTS'] = 'gone'\nsys.exit({HOOK})")
    assert result.returncode == 0


@pytest.mark.slow
def test_a_long_device_wait_is_a_hang_and_its_case_gets_a_row(tmp_path):
    source = """
events.send(events.ProbeStarted("p", 5, {}))
events.send(events.CaseStarted("first", {}))
events.send(events.CaseEnded({"probe": "p", "case": "first", "status": "pass"}))
events.send(events.CaseStarted("second", {"c": 32}))
events.send(events.StepStarted("trace"))
with events.device_wait("replay"):
    forever()
"""
    result, record = run(tmp_path, source)
    assert (record["verdict"], record["case"], record["step"]) == ("hang", "second", "trace")
    assert [(row["case"], row["status"], row.get("c")) for row in last_rows(tmp_path)] == [
        ("first", "pass", None),
        ("second", "hang", 32),
    ]
    assert "python job.py --case first --case second --seed 5" in result.stderr


def test_a_case_starts_only_once_it_is_on_disk(tmp_path):
    source = """
import json
events._HEARD_WITHIN_S = 999
for case in map(str, range(50)):
    events.send(events.CaseStarted(case, {}))
    assert json.load(open("logs/latest/run.json"))["case"] == case
    events.send(events.CaseEnded({"case": case}))
"""
    assert run(tmp_path, source)[1]["verdict"] == "pass"


def test_a_hung_process_that_may_not_be_traced_still_gives_its_python_line(tmp_path):
    process = begin(tmp_path, "ready()\ninput()\nevents.send(events.DispatchTimedOut())\ntime.sleep(999)", stdin=-1)
    [pid] = await_ready(process)
    # Only one tracer is allowed, so py-spy fails as it would under a strict ptrace policy.
    assert ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0) == 0
    process.stdin.write("\n")
    process.stdin.flush()
    while os.WIFSTOPPED(status := os.waitpid(pid, 0x40000000)[1]):
        ctypes.CDLL(None).ptrace(7, pid, 0, os.WSTOPSIG(status))
    assert finish(process).returncode == 124
    assert last_record(tmp_path)["python_line"].endswith(f"job.py:{line_of(tmp_path, 'time.sleep(999)')} in <module>")


HEALTHY = {
    "silence": f"time.sleep({LONG_S})",
    "a long silent compile": f"""
os.symlink("/bin/sleep", "riscv-tt-elf-g++")
with events.device_wait("first call"):
    os.system("./riscv-tt-elf-g++ {LONG_S}")
""",
    "many short compiles": f"""
with events.device_wait("first call"):
    for _ in range(30):
        os.system("true")
        time.sleep({LONG_S / 30})
""",
    "a long run of short waits": f"""
for _ in range(30):
    with events.device_wait("call"):
        time.sleep({LONG_S / 30})
""",
    "a long run of short operations in one wait": f"""
runtime.watch(runtime.short_operations)
with events.device_wait("synchronize"):
    time.sleep({LONG_S})
""",
    "idle dispatch and fabric kernels": f"runtime.watch(runtime.idle)\ntime.sleep({LONG_S})",
    "a preloaded program": f"runtime.watch(runtime.preloaded)\ntime.sleep({LONG_S})",
    "a wait for the driver's lock": f"""
with events.device_wait("open"):
    runtime.say("Waiting for lock 'CHIP_IN_USE_0_PCIe' which is currently held by thread TID: 1, PID: 1")
    time.sleep({LONG_S})
""",
    "a helper that died while waiting": f"""
if os.fork() == 0:
    os._exit(events.send(events.WaitStarted("read", 1)))
time.sleep({LONG_S})
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("source", HEALTHY.values(), ids=HEALTHY)
def test_is_not_a_hang(tmp_path, source):
    result, record = run(tmp_path, source, "--stall", PATIENT_S)
    assert (result.returncode, record["verdict"], record["findings"]) == (0, "pass", [])


@pytest.mark.slow
def test_the_watcher_log_is_found_under_the_users_own_logs_path_though_it_is_never_announced(tmp_path):
    source = "runtime.watch(runtime.stuck, announce=False)\nforever()"
    assert run(tmp_path, source, env={"TT_METAL_LOGS_PATH": tmp_path / "theirs"})[1]["verdict"] == "hang"


@pytest.mark.slow
def test_a_watcher_with_no_pause_between_dumps_still_proves_a_hang(tmp_path):
    source = """
log = open("watcher.log", "w")
runtime.say("Watcher log file: watcher.log")
for number in range(10**6):
    # A hole stands for the dumps that a reader has no time for.
    log.seek(log.tell() + 9_000_000)
    print("\\n" + runtime.dump(number, runtime.stuck(0)), file=log, flush=True)
    time.sleep(0.1)
"""
    assert run(tmp_path, source, "-t", 30)[1]["verdict"] == "hang"


@pytest.mark.slow
def test_another_runs_hang_in_a_shared_watcher_log_is_not_ours(tmp_path):
    process = begin(tmp_path, "runtime.say('Watcher log file: shared.log')\nready()\ninput()", stdin=-1)
    await_ready(process)
    theirs = subprocess.Popen(
        python(IMPORTS + "runtime.watch(runtime.stuck, 'shared.log', announce=False)\nforever()"), cwd=tmp_path
    )
    try:
        read_until(process.stderr, "another run writes")
        assert finish(process, "\n").returncode == 0
    finally:
        theirs.kill()
        theirs.wait()


@pytest.mark.slow
def test_a_debugger_that_stops_the_watcher_during_an_operation_is_not_a_hang(tmp_path):
    source = """
log = open("watcher.log", "w", buffering=1)
runtime.say("Watcher log file: watcher.log")
log.write(runtime.dump(1, runtime.stuck(0)))
ready()
os.kill(os.getpid(), signal.SIGSTOP)
log.write(runtime.dump(2, runtime.stuck(0)))
time.sleep(0.6)
"""
    process = begin(tmp_path, source)
    [pid] = await_ready(process)
    time.sleep(LONG_S)
    os.kill(pid, signal.SIGCONT)
    assert finish(process).returncode == 0


@pytest.mark.slow
def test_a_timeout_says_when_a_core_stood_still_and_advises_no_reset(tmp_path):
    _, record = run(tmp_path, "runtime.watch(runtime.stuck)\nforever()", "--stall", 99, "-t", 3)
    assert (record["verdict"], record["reset_advised"]) == ("timeout", False)
    assert "a core stood still" in record["reason"]


@pytest.mark.slow
def test_a_device_wait_is_timed_whatever_id_its_process_knows_itself_by(tmp_path):
    source = "os.getpid = lambda: 2**22 + 1  # as in a PID namespace\nwith events.device_wait('read'):\n    forever()"
    assert run(tmp_path, source, "-t", 30)[1]["verdict"] == "hang"


@pytest.mark.slow
@pytest.mark.parametrize(
    "then", ["pass", "runtime.watch(runtime.idle, 'old.log', mode='a')"], ids=["as is", "appended"]
)
def test_yesterdays_watcher_log_is_not_a_hang(tmp_path, then):
    (tmp_path / "old.log").write_text(
        "".join(runtime.dump(number, runtime.stuck(0), LOGGED_OVERFLOW) for number in range(1, 99))
    )
    os.utime(tmp_path / "old.log", (0, time.time() - 86400))
    source = f"runtime.say('Watcher log file: ' + os.path.abspath('old.log'))\n{then}\ntime.sleep({LONG_S})"
    assert run(tmp_path, source)[1]["verdict"] == "pass"


@pytest.mark.slow
def test_a_breakpoint_inside_a_device_wait_is_not_a_hang(tmp_path):
    process = begin(tmp_path, "with events.device_wait('call'):\n    breakpoint()\n    pass", stdin=-1)
    read_until(process.stdout, "job.py")
    time.sleep(LONG_S)
    assert finish(process, "c\n").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("hold", ["traced", "stopped"])
def test_a_native_debugger_is_not_a_hang(tmp_path, hold):
    process = begin(tmp_path, "with events.device_wait('call'):\n    ready()\n    input()", "--stall", 1, stdin=-1)
    [pid] = await_ready(process)
    if hold == "traced":
        assert ctypes.CDLL(None).ptrace(16, pid, 0, 0) == 0
        os.waitpid(pid, 0x40000000)
    else:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(2.5)
    ctypes.CDLL(None).ptrace(17, pid, 0, 0)
    os.kill(pid, signal.SIGCONT)
    assert finish(process, "\n").returncode == 0


@pytest.mark.slow
def test_a_slow_reader_of_the_output_is_not_a_hang(tmp_path):
    process = begin(tmp_path, "ready()\nwith events.device_wait('call'):\n    print('x' * 9_000_000)")
    await_ready(process)
    time.sleep(LONG_S)
    assert finish(process).returncode == 0


def test_a_fault_outranks_the_abort_that_follows_it(tmp_path):
    result, record = run(tmp_path, ASSERT + "os.abort()")
    assert (result.returncode, record["verdict"], record["reset_advised"]) == (134, "fault", True)
    assert where(record["findings"][0])[:4] == ["assert", 0, [2, 1], "ncrisc"]
    assert record["python_line"].endswith(f"job.py:{line_of(tmp_path, 'os.abort()')} in <module>")


def test_a_stack_overflow_that_only_the_watcher_log_shows_is_a_fault(tmp_path):
    source = f"""
folder = os.environ["TT_METAL_LOGS_PATH"] + "/generated/watcher"
os.makedirs(folder)
with open(folder + "/watcher.log", "w") as log:
    log.write(runtime.dump(1, runtime.idle(0), {LOGGED_OVERFLOW!r}))
    log.write("At 0.001s starting\\n" + runtime.dump(1, runtime.idle(0)))
"""
    result, record = run(tmp_path, source)
    assert (result.returncode, record["verdict"], record["findings"][0]["kind"]) == (1, "fault", "stack_overflow")


def test_hold_keeps_the_hung_process_until_ctrl_c(tmp_path):
    process = begin(tmp_path, f"ready()\n{HOOK}", "--hold", "1h")
    [pid] = await_ready(process)
    assert str(pid) in read_until(process.stderr, "holding")
    assert alive(pid)
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 124
    wait_until(lambda: not alive(pid))


HANGING_TESTS = f"""
import itertools, os, signal, sys
{IMPORTS}
def stay_stuck():
    for number in itertools.count(2):
        runtime.log_and_await_reading(runtime.dump(number, runtime.stuck(number)))
def test_fine(): pass
def test_hangs():
    # devrun knows when a core stopped only to within one look at the log, so this test lasts from the look before
    # until the look after.
    for text in ("At 0.001s starting\\n", runtime.dump(1, runtime.stuck(1)), "\\n"):
        runtime.log_and_await_reading(text)
    if os.environ["TIME_IS_UP"]:
        signal.raise_signal(signal.SIGALRM)  # as pytest-timeout's timer does
    stay_stuck()
def test_next():
    open("moved on", "w").close()
    stay_stuck()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "time_is_up"),
    [("-pno:timeout", ""), ("--timeout=60", ""), ("--timeout=60", "yes")],
    ids=["alone", "with", "moved on by"],
)
def test_the_hung_test_is_named_with_or_without_pytest_timeout(tmp_path, option, time_is_up):
    (tmp_path / "test_job.py").write_text(HANGING_TESTS)
    result = devrun("--stall", STALL_S, "--", "pytest", option, cwd=tmp_path, env={"TIME_IS_UP": time_is_up})
    assert (tmp_path / "moved on").exists() == bool(time_is_up)
    assert (result.returncode, last_record(tmp_path)["case"]) == (124, "test_job.py::test_hangs")
    assert "test_job.py::test_hangs" in result.stderr


@pytest.mark.slow
def test_under_xdist_the_hung_test_is_named_and_not_the_oldest(tmp_path):
    (tmp_path / "test_job.py").write_text(
        python(f"""
def test_long_and_healthy():
    open("began", "w").close()
    forever()
def test_hangs():
    {HOOK}
""")[-1]
    )
    (tmp_path / "conftest.py").write_text(
        python("""
import pytest
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    if item.name == "test_hangs":
        wait_for_file("began")
    return (yield)
""")[-1]
    )
    devrun("--", "pytest", "-n2", cwd=tmp_path)
    assert last_record(tmp_path)["case"] == "test_job.py::test_hangs"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["alone", "under xdist"])
def test_pytests_capture_does_not_hide_a_fault(tmp_path, options):
    message = f"{CORE}: NCRISC tripped an assert on line 9. Current kernel: k.cpp.\\n"
    (tmp_path / "test_job.py").write_text(
        f"import os\ndef test_trips():\n    os.write(1, b'{message}')\n    os.abort()"
    )
    devrun("--watcher", "--", "pytest", *options, cwd=tmp_path)
    record = last_record(tmp_path)
    assert record["python_line"].endswith("test_job.py:4 in test_trips")
    assert (record["verdict"], record["case"]) == ("fault", "test_job.py::test_trips")
