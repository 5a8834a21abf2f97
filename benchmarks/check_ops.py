"""--check-ops on the distilgpt2 example: planted faults, time and memory.

ttnn's comparison mode needs a recent real ttnn that computes, so its lines need DEVRUN_SIMULATOR to name ttsim.
"""

from __future__ import annotations

import functools
import json
import os
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from benchmarks.measure import DEVRUN, ROOT, Cost, Line, command_cost

from devrun.wire.ops import by_count

MODEL = "distilbert/distilgpt2"


def _on(target: str, job: str, file: str, tokens: list[int], *options: str) -> Any:
    """Runs a function of checked_model.py on that target, under the supervisor."""
    script = ["python", str(ROOT / "benchmarks/checked_model.py"), job, json.dumps([file, tokens])]
    env = {"PYTHONPATH": str(ROOT / "tests/support"), "TT_METAL_SLOW_DISPATCH_MODE": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command_cost(
            [DEVRUN, "--target", target, "-t", "2h", *options, "--", *script], cwd=Path(folder), env=env, repeats=1
        )
        return json.loads(Path(folder, "answer.json").read_text(encoding="utf-8"))


def _times(file: str, tokens: list[int]) -> Iterator[Line]:
    from transformers import GPT2LMHeadModel

    torch.set_num_threads(1)
    theirs: Any = GPT2LMHeadModel.from_pretrained(MODEL)
    theirs.eval().double().requires_grad_(False)
    for text in (tokens, tokens * 10):
        forward = functools.partial(theirs, torch.tensor([text]), logits_to_keep=1)
        peer = Cost(min(timeit.repeat(forward, timer=time.process_time, repeat=3, number=1)))
        added = _on("emu", "pass_seconds", file, text, "--check-ops") - _on("emu", "pass_seconds", file, text)
        work, ours = f"checking a pass of {len(text)} tokens", f"{Cost(added)}: {added / peer.seconds:.1f} times"
        yield Line(work, ours, "torch's float64 forward pass", peer, "five times its time", added <= 5 * peer.seconds)


def _memory(file: str) -> Iterator[Line]:
    few, many = _on("emu", "megabytes_held", file, [1_000, 10_000], "--check-ops")
    yield Line(
        "memory after 10,000 checked adds",
        f"{many:.1f} MB",
        "after 1,000",
        f"{few:.1f} MB",
        "no more",
        many < few + 0.5,
    )


def _faults(file: str, tokens: list[int]) -> Iterator[Line]:
    ours = _on("emu", "blames", file, tokens)
    theirs = _on("sim", "beside_comparison_mode", file, tokens) if os.environ.get("DEVRUN_SIMULATOR") else None
    for work, (struck, blamed) in ours.items():
        wanted = [] if struck is None else [struck]
        said = f"on emu: {len(blamed)} wrong" + ", this op first" * (blamed[:1] == [struck])
        peer = "needs DEVRUN_SIMULATOR"
        if theirs:
            calls = theirs["calls"][work]
            said += f"; on ttsim: {sum(is_wrong for _, is_wrong, _ in calls)} of {len(calls)} wrong"
            low = Counter(op for op, _, correlation in calls if correlation < 0.9999)
            peer = f"{min(each[2] for each in calls):.6f}; below its 0.9999: {by_count(low) or 'none'}"
        yield Line(work, said, "comparison mode", peer, "that op first", blamed[:1] == wanted)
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
    yield from _memory(file)
    yield from _faults(file, tokens)
