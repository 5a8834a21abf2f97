"""--check-ops on the distilgpt2 example: planted faults, time and memory.

ttnn's comparison mode needs a recent real ttnn that computes, so its lines need DEVRUN_SIMULATOR to name ttsim.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import torch
from benchmarks.measure import DEVRUN, ROOT, Cost, Line, call_cost, command_cost

MODEL = "distilbert/distilgpt2"
_SMALL_OPS = """
import sys, torch, ttnn
x = ttnn.from_torch(torch.ones(32, 32).bfloat16(), layout=ttnn.TILE_LAYOUT, device=ttnn.open_device(device_id=0))
for _ in range(int(sys.argv[1])):
    ttnn.add(x, x)
"""


def _on(target: str, job: str, *arguments: Any) -> Any:
    """Runs a function of checked_model.py on that target, under the supervisor."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["python", str(ROOT / "benchmarks/checked_model.py"), job, json.dumps(arguments)]
        env = {**os.environ, "PYTHONPATH": str(ROOT / "tests/support"), "TT_METAL_SLOW_DISPATCH_MODE": "1"}
        done = subprocess.run(
            [DEVRUN, "--target", target, "-t", "2h", "--", *command], cwd=folder, env=env, capture_output=True
        )
        if done.returncode:
            raise RuntimeError(
                f"{job} on {target} exited {done.returncode}: {done.stderr[-3000:].decode(errors='replace')}"
            )
        with open(f"{folder}/answer.json", encoding="utf-8") as file:  # noqa: PTH123
            return json.load(file)


def _times(file: str, tokens: list[int]) -> Iterator[Line]:
    from transformers import GPT2LMHeadModel

    theirs: Any = GPT2LMHeadModel.from_pretrained(MODEL)
    theirs.eval().double().requires_grad_(False)
    for text in (tokens, tokens * 10):
        peer = Cost(call_cost(lambda: theirs(torch.tensor([text]), logits_to_keep=1), repeats=3).seconds)  # noqa: B023
        added = _on("emu", "added_seconds", file, text)
        work, ours = f"checking a pass of {len(text)} tokens", f"{Cost(added)}: {added / peer.seconds:.1f} times"
        yield Line(work, ours, "torch's float64 forward pass", peer, "five times its time", added <= 5 * peer.seconds)


def _memory() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            DEVRUN,
            "--target",
            "emu",
            "--log-dir",
            folder,
            "--check-ops",
            "--",
            sys.executable,
            "-c",
            _SMALL_OPS,
        ]
        few, many = (command_cost([*command, str(count)], repeats=1) for count in (2_000, 20_000))
    assert few.peak_mb and many.peak_mb
    yield Line("20,000 checked adds of a tile", many, "2,000", few, "no more memory", many.peak_mb < few.peak_mb + 2)


def _faults(file: str, tokens: list[int]) -> Iterator[Line]:
    ours = _on("emu", "blames", file, tokens)
    theirs = _on("sim", "beside_comparison_mode", file, tokens) if os.environ.get("DEVRUN_SIMULATOR") else None
    for work, (struck, blamed) in ours.items():
        wanted = [] if struck is None else [struck]
        said = f"on emu: {'named' if blamed[:1] == wanted != [] else 'not named'}, {len(set(blamed) - {struck})} others"
        peer = "needs DEVRUN_SIMULATOR"
        if theirs:
            wrong, correlations = theirs["calls"][work]
            said += f"; on ttsim: {wrong} wrong"
            below = " and ".join(
                f"{sum(each < limit for each in correlations)} below {limit}" for limit in (0.9999, 0.99)
            )
            peer = f"{below}; lowest {min(correlations):.5f}" if correlations else "not compared"
        yield Line(work, said, "comparison mode", peer, "that op alone", blamed == wanted)
    if theirs:
        mine, its = map(Cost, theirs["seconds"])
        yield Line(
            "checking a pass on ttsim", mine, "comparison mode", its, "half its time", 2 * mine.seconds <= its.seconds
        )


def measure() -> Iterator[Line]:
    from tests.support.model_faults import TEXT, example

    file, tokenizer = example.download()
    tokens = tokenizer.encode(TEXT).ids
    yield from _times(file, tokens)
    yield from _memory()
    yield from _faults(file, tokens)
