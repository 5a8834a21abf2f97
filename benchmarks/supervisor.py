"""What supervision costs: start-up, relaying output, and watching."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from benchmarks.measure import DEVRUN, Cost, Line, command_cost

SCRIPTS = Path(sys.executable).parent
WATCHED_S = 20
LOG_LINE = "2027-01-01 03:00:00.000 | info     |           Metal | Program 1234 finished on 64 cores (program.cpp:42)"

WATCHER = """
import itertools, os, sys, time
folder = os.environ["TT_METAL_LOGS_PATH"] + "/generated/watcher"
os.makedirs(folder)
log = open(folder + "/watcher.log", "w")
for number in itertools.count(1):
    log.write(f"-----\\nDump #{number} at {number}.000s\\n")
    for chip in range(int(sys.argv[1])):
        print("Watcher checking device", chip)
        for x, y in itertools.product(range(8), range(10)):
            log.write(
                f"Device {chip} worker core(x={x:2},y={y:2}) virtual(x={x + 18},y={y + 18}): CRBW, NSW,UPMW,MWDD,   K  "
                f"rmsg:D0G|BNT h_id:{number:3} smsg:GGGG \\nk_ids:  1|  1|  1|  1|  1\\n"
            )
        log.write("k_id[  0]: blank\\nk_id[  1]: kernels/busy.cpp\\n")
    log.write(f"Dump #{number} completed at {number}.100s\\n")
    log.flush()
    time.sleep(1)
"""


def measure() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as name:
        yield from _start_up(Path(name))
        for size in (100_000_000, 1_000_000_000):
            yield _relay(Path(name), size)
        quiet = _share_of_a_core(Path(name), ["sleep", "999"])
        yield Line("a quiet child", f"{quiet:.2%} of a core", "", "", "under 0.5%", quiet < 0.005)
        for chips in (3, 32):
            busy = _share_of_a_core(Path(name), [sys.executable, "-c", WATCHER, str(chips)])
            yield Line(
                f"a watcher that dumps {chips} busy chips a second",
                f"{busy:.2%} of a core",
                "",
                "",
                "under 5%",
                busy < 0.05,
            )


def _start_up(folder: Path) -> Iterator[Line]:
    (folder / "test_true.py").write_text("import subprocess\n\ndef test_true():\n    subprocess.run('true')\n")
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_timeout", "--timeout=900", "test_true.py"]
    # Each peer at its fastest: no container for runexec, and no other plugin for pytest.
    peers = {
        "runexec": command_cost(
            [SCRIPTS / "runexec", "--no-container", "--walltimelimit=900", "--", "true"], cwd=folder, repeats=20
        ),
        "pytest-timeout": command_cost(pytest, cwd=folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, repeats=20),
    }
    best = min(peers, key=peers.__getitem__)
    for work, program in (("`bin/devrun -- true`", DEVRUN), ("installed `devrun -- true`", SCRIPTS / "devrun")):
        ours = command_cost([program, "--", "true"], cwd=folder, repeats=20)
        yield Line(work, ours, best, peers[best], "half its time", ours.seconds <= peers[best].seconds / 2)
    peers["GNU timeout, the floor"] = command_cost(["timeout", "900", "true"], repeats=20)
    yield from (Line("", "", peer, cost, "", None) for peer, cost in peers.items() if peer != best)


def _relay(folder: Path, size: int) -> Line:
    source = f"yes '{LOG_LINE}' | head -c {size}"
    ours = command_cost(["sh", "-c", '"$0" -- sh -c "$1" | cat', DEVRUN, source], cwd=folder)
    # A new file each time, or tee would be charged for freeing the last one.
    tee = command_cost(["sh", "-c", f"{source} | tee tee.$$.log | cat"], cwd=folder)
    met = ours.seconds <= tee.seconds and ours.peak_mb is not None and ours.peak_mb < 50
    return Line(f"{size // 10**6} MB of output", ours, "`tee`", Cost(tee.seconds), "as fast, in under 50 MB", met)


def _share_of_a_core(folder: Path, command: Sequence[str]) -> float:
    """The CPU time of devrun and its guardian, once they have settled."""
    process = subprocess.Popen(
        [DEVRUN, "--", *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        time.sleep(2)
        ours = [process.pid, *(child.pid for child in psutil.Process(process.pid).children())]
        before = _cpu_s(ours)
        time.sleep(WATCHED_S)
        return (_cpu_s(ours) - before) / WATCHED_S
    finally:
        process.terminate()
        process.wait()


def _cpu_s(pids: Sequence[int]) -> float:
    # From the scheduler, which counts nanoseconds where psutil has hundredths of a second.
    counters = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in counters) / 1e9
