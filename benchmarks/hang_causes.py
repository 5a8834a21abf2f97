"""Whether a hang on `sim` is traced to the guilty kernel, when a fault is planted in one of ttnn's own.

Every kind of fault is planted in every kernel of each op that it applies to. Those that do not hang are left out.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DEVRUN, Line

from devrun.results.finding import Finding
from devrun.results.folder import EVIDENCE, RUNTIME_WATCHER_LOG, read_run
from devrun.targets.sim.recipe import RECIPE
from devrun.triage import dumps
from devrun.triage.logs import read_logs

OPS = {
    "add": "ttnn.add(tiles(128, 96), tiles(128, 96))",
    "matmul": "ttnn.matmul(tiles(64, 128), tiles(128, 64), program_config=MULTICAST)",
    "sum": "ttnn.sum(tiles(128, 96), dim=-1, keepdim=True)",
    "layer_norm": "ttnn.layer_norm(tiles(128, 64))",
    "softmax": "ttnn.softmax(tiles(128, 96), dim=-1)",
    "untilize": "ttnn.untilize(tiles(128, 96))",
    "transpose": "ttnn.transpose(tiles(128, 96), -2, -1)",
}
FAULTS = {
    "returns at once": (r"(void (?:kernel_main\(\)|MAIN) \{)", r"\1 if (*(volatile uint32_t*)0x2A0) return;"),
    "never pushes": (r"cb_push_back\([^;]*;", ";"),
    "never pops": (r"cb_pop_front\([^;]*;", ";"),
    "never signals": (r"noc_semaphore_(?:inc|set_multicast\w*)\([^;]*;", ";"),
}

# The runtime's folder is made of links for this run alone. Those on the way to the kernel become real folders.
SCRIPT = """
import os, pathlib, sys, torch, ttnn
if sys.argv[2:]:
    path = pathlib.Path(os.environ["TT_METAL_HOME"])
    for part in pathlib.Path(sys.argv[2]).parts:
        if path.is_symlink():
            real = path.resolve()
            path.unlink()
            path.mkdir()
            for entry in real.iterdir():
                (path / entry.name).symlink_to(entry)
        path /= part
    path.unlink()
    path.write_text(pathlib.Path("faulty.cpp").read_text())
device = ttnn.open_device(device_id=0)
tiles = lambda *shape: ttnn.from_torch(torch.rand(shape).bfloat16(), layout=ttnn.TILE_LAYOUT, device=device)
MULTICAST = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(2, 2), in0_block_w=1, out_subblock_h=1, out_subblock_w=1, per_core_M=1,
    per_core_N=1, transpose_mcast=False, fused_activation=None,
)
eval(sys.argv[1])
ttnn.synchronize_device(device)
"""


def _run(folder: Path, *arguments: str) -> Path:
    options = ["--target=sim", "--stall=4", "--watcher=1", "--timeout=5m"]
    subprocess.run([DEVRUN, *options, "--", "python", "op.py", *arguments], cwd=folder, capture_output=True)
    return (folder / "logs/latest").resolve()


def _blames(findings: list[Finding], kernel: str) -> bool:
    return bool(findings) and Path(findings[0].kernel or "").name == Path(kernel).name


def _kernels(folder: Path, call: str) -> list[str]:
    run = _run(folder, call)
    if read_run(run).verdict.value != "pass":
        raise RuntimeError(f"{call} does not pass on sim: {read_run(run).reason}")
    # This release writes its log under the runtime's folder, whatever it is told.
    log = re.search(r"Watcher log file: (\S+)", (run / "output.log").read_text(errors="replace"))
    names = Path(log[1] if log else run / RUNTIME_WATCHER_LOG).with_name("kernel_names.txt")
    return sorted({path for path in dumps.read_name_list(names.read_text()).values() if path.endswith(".cpp")})


def _hangs(call: str) -> Iterator[tuple[bool, bool]]:
    """For each planted fault that hangs: whether it was traced, and whether the watcher's log alone gives it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "op.py").write_text(SCRIPT)
        for kernel in _kernels(folder, call):
            source = (RECIPE.site_packages / ("" if kernel.startswith("ttnn/") else "ttnn") / kernel).read_text()
            for fault, (pattern, replacement) in FAULTS.items():
                if (faulty := re.sub(pattern, replacement, source)) == source:
                    continue
                (folder / "faulty.cpp").write_text(faulty)
                run = _run(folder, call, kernel)
                if (record := read_run(run)).verdict.value == "hang":
                    by_watcher = read_logs([run / EVIDENCE / "watcher.log"], hang_is_proven=True)
                    if not _blames(record.findings, kernel):
                        print(f"missed: {kernel} {fault}\n{record.findings[0].explanation}", file=sys.stderr)
                    yield _blames(record.findings, kernel), _blames(by_watcher, kernel)


def measure() -> Iterator[Line]:
    for op, call in OPS.items():
        results = list(_hangs(call))
        ours, theirs = (sum(column) for column in zip(*results, strict=True))
        work = f"guilty kernel named first, of {len(results)} hangs planted in ttnn.{op}"
        yield Line(work, ours, "the watcher's log alone", theirs, "all", ours == len(results))
