"""Triage of large logs beside one pass of grep."""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DEVRUN, Line, command_cost

_WATCHER_PATTERN = r"rmsg:[DH][01]G|OVERFLOW"
_CONSOLE_PATTERN = r"Watcher detected|tripped an assert|TIMEOUT|Out of Memory|TT_THROW|TT_FATAL|build failed|rmsg:"
_FAULT = (
    b"2026-03-02 10:00:00.000 | warning  |           Metal | Device 0 worker core(x= 1,y= 2) virtual(x=19,y=20): "
    b"BRISC tripped an assert on line 7. Current kernel: kernels/writer.cpp. (watcher_device_reader.cpp:793)\n"
)


def _dump(number: int, chips: int, program: int) -> bytes:
    """Every core at work, which is the most that a dump can ask of its reader."""
    lines = ["-----", f"Dump #{number} at {number}.000s"]
    for chip in range(chips):
        lines += [
            f"Device {chip} worker core(x={x:2},y={y:2}) virtual(x={x + 18},y={y + 18}): CWFW,NRBW,UPMW,MWDD,   K  "
            f"rmsg:D0G|BNT h_id:{program:3} smsg:GGGG \nk_ids:  1|  2|  3|  3|  3"
            for y in range(10)
            for x in range(8)
        ]
        lines += [f"k_id[{n:3}]: ops/matmul/kernels/{name}.cpp" for n, name in enumerate(("out", "in", "mm"), 1)]
    return "\n".join([*lines, f"Dump #{number} completed at {number}.200s\n"]).encode()


def _write_watcher_log(path: Path, size: int) -> None:
    """A long healthy run that ends in a hang."""
    healthy = b"".join(_dump(number, 8, number) for number in range(1, 101))
    with path.open("wb") as file:
        file.writelines([healthy] * (size // len(healthy)))
        file.writelines(_dump(number, 8, 500) for number in range(101, 131))


def _write_console_log(path: Path, size: int) -> None:
    """Varied lines, so that branch prediction flatters neither side, with one fault in the middle."""
    draw = random.Random(0)
    forms = (
        "info     |           Metal | Watcher checking device {} (watcher_device_reader.cpp:388)",
        "INFO     | models.demo:decode:212 - Iteration {}: {:.1f} ms, {:.2f} tokens a second",
        "warning  |              Op | Tensor {} is padded to the tile size; error {:.5f}, {:.3f} (tensor.cpp:91)",
        "DEBUG    | ttnn.operations.core:from_torch:204 - Loaded the cached weights of layer {}",
    )
    healthy = "".join(
        f"2026-03-02 10:{draw.randrange(60):02}:{draw.random() * 60:06.3f} | "
        f"{draw.choice(forms).format(draw.randrange(32), draw.random() * 90, draw.random() * 40)}\n"
        for _ in range(40_000)
    ).encode()
    half = [healthy] * (size // len(healthy) // 2)
    with path.open("wb") as file:
        file.writelines([*half, _FAULT, *half])


def _write_failing_log(path: Path, size: int) -> None:
    """A CI job in which test after test fails, each with its own message. All that may be read closely is."""
    stamp = "2026-03-02T10:00:00.0000000Z "
    frames = f"{stamp}E        --- ttnn::device_operation::launch(ttnn::Tensor const&)\n" * 200
    draw = random.Random(0)
    failures = "".join(
        f"{stamp}____ test_op[{number}] ____\n{stamp}E       RuntimeError: TT_FATAL @ /src/op.cpp:{number}: ok\n"
        f"{stamp}E       info:\n{stamp}E       The size {''.join(draw.choices('abcdefgh', k=9))} is odd\n"
        f"{stamp}E       backtrace:\n{frames}"
        for number in range(500)
    ).encode()
    with path.open("wb") as file:
        file.writelines([failures] * (size // len(failures)))


def _beside_grep(work: str, path: Path, pattern: str, kind: str, factor: float, judged: bool) -> Line:
    command: list[str | Path] = [DEVRUN, "triage", "--json", path]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["findings"]
    if {finding["kind"] for finding in found} != {kind}:
        raise RuntimeError(f"triage of {work} found {found}, not {kind} alone")
    ours = command_cost(command)
    # With its output on /dev/null, GNU grep would stop at the first match.
    theirs = command_cost(["sh", "-c", 'grep -cE "$0" "$1" > "$1.count"', pattern, path], env={"LC_ALL": "C"})
    met = ours.seconds <= factor * theirs.seconds if judged else None
    return Line(f"triage of {work}", ours, "grep -E", theirs, f"{factor:g} times its time at 1 GB", met)


def measure() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "large.log"
        for label, size in (("100 MB", 10**8), ("1 GB", 10**9)):
            _write_watcher_log(path, size)
            yield _beside_grep(f"a {label} watcher log", path, _WATCHER_PATTERN, "hang", 0.5, size == 10**9)
            _write_console_log(path, size)
            yield _beside_grep(f"{label} of console output", path, _CONSOLE_PATTERN, "assert", 5, size == 10**9)
            _write_failing_log(path, size)
            yield _beside_grep(f"{label} of failed tests", path, _CONSOLE_PATTERN, "other", 5, size == 10**9)
