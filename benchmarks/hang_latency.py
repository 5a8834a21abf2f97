"""How long after a real kernel gets stuck on `sim` devrun calls it a hang."""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DEVRUN, Cost, Line

WATCHER_INTERVAL_S = 1

# The kernel sticks only at its second launch, so that the clock starts after the compile.
SCRIPT = """
import os, time, torch, ttnn
device = ttnn.open_device(device_id=0)
zeros = torch.zeros(64, 64, dtype=torch.bfloat16)
flag = ttnn.from_torch(zeros, layout=ttnn.TILE_LAYOUT, device=device, memory_config=ttnn.L1_MEMORY_CONFIG)
with open("second_time.cpp", "w") as source:
    source.write("void kernel_main() { auto* flag = (volatile uint32_t*)%d; noc_semaphore_wait(flag, 0); *flag = 1; }"
                 % flag.buffer_address())
cores = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 0))])
kernel = ttnn.KernelDescriptor(kernel_source=os.path.abspath("second_time.cpp"), core_ranges=cores,
                               compile_time_args=[], runtime_args=[], config=ttnn.WriterConfigDescriptor())
program = ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[])
ttnn.generic_op([flag, flag], program)
os.write(2, f"stuck at {time.monotonic()}\\n".encode())
ttnn.generic_op([flag, flag], program)
"""


def _latency_s(stall_s: int) -> float:
    options = ["--target=sim", f"--stall={stall_s}", f"--watcher={WATCHER_INTERVAL_S}"]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stick.py").write_text(SCRIPT)
        command = [DEVRUN, *options, "--", "python", "stick.py"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr or ():
                if line.startswith("stuck at "):
                    times["stuck"] = float(line.split()[-1])
                elif line.startswith("devrun: hang"):
                    times.setdefault("verdict", time.monotonic())
    if len(times) != 2:
        raise RuntimeError(f"{command} exited {run.returncode} without a hang")
    return times["verdict"] - times["stuck"]


def measure() -> Iterator[Line]:
    for stall_s, runs in ((3, 5), (30, 1)):
        worst = max(_latency_s(stall_s) for _ in range(runs))
        bound = stall_s + WATCHER_INTERVAL_S + 1
        work = f"stuck kernel on sim to verdict, --stall {stall_s}, worst of {runs}"
        goal = f"within stall + watcher interval + 1 s = {bound} s"
        yield Line(work, Cost(worst), "a time limit", "sees no hang", goal, worst <= bound)
