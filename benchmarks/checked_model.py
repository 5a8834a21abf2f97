"""The part of check_ops.py that runs on a target. It writes its answer to answer.json."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from devrun.opcheck import hook
from devrun.opcheck.checker import checking
from devrun.opcheck.start import keep_freed_memory

import ttnn

# Not as a member of its package, which needs more than a target's Python has.
faults: Any = importlib.import_module("model_faults")
CLEAN = "no fault"
PLANTED = {f"{each.op}: {each.what}": each for each in (*faults.FAULTS, faults.TOO_SMALL)}


def best_seconds(function: Callable[[], object]) -> float:
    """Of the processor, which a busy machine changes less than it does the clock's."""

    def once() -> float:
        started = time.process_time()
        function()
        return time.process_time() - started

    return min(once() for _ in range(3))


def pass_seconds(model: Any, tokens: list[int]) -> float:
    return best_seconds(lambda: model.next_token(tokens))


def megabytes_held(model: Any, counts: list[int]) -> list[float]:
    x, held = model.upload(torch.ones(32, 32)), []
    for done in range(1, counts[-1] + 1):
        ttnn.add(x, x)
        if done in counts:
            held.append(int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024)
    return held


def blames(model: Any, tokens: list[int]) -> dict[str, Any]:
    planted = {CLEAN: faults.FAULTS[0]._replace(call=-1), **PLANTED}
    return {name: faults.blame(fault, model, tokens, to_the_end=True) for name, fault in planted.items()}


@contextlib.contextmanager
def _comparison_mode() -> Iterator[list[float]]:
    """Yields the correlation of each result that it compares."""
    found: list[float] = []

    def record(local_tensor_comparison_records: list[dict[str, Any]], **_: Any) -> None:
        found.extend(each["actual_pcc"] for each in local_tensor_comparison_records)

    usual, ttnn.graph.record_tensor_comparison_data = ttnn.graph.record_tensor_comparison_data, record
    try:
        with ttnn.manage_config("enable_comparison_mode", True):
            yield found
    finally:
        ttnn.graph.record_tensor_comparison_data = usual


def _replay(call: hook.TtnnCall, result: Any, fault: Any = None) -> None:
    """Makes the call again, with the result that the kernel once gave in place of the kernel."""
    operation, body = call.operation, call.operation.function
    operation.function = lambda *_, **__: faults.spoilt(fault, result, call.operands) if fault else result
    operation._slow_operation = None  # comparison mode's copy, which holds on to the body
    try:
        operation(*call.arguments, **call.keywords)
    finally:
        operation.function, operation._slow_operation = body, None


def _by_both(call: hook.TtnnCall, result: Any, fault: Any = None) -> tuple[str, bool, float]:
    """The op, whether the check finds it wrong, and its lowest correlation in comparison mode."""
    before = [(ttnn.from_device(each), each) for each in call.operands if fault and hook.is_on_device(each)]

    def under(mode: Any) -> Any:
        with mode as outcome:
            _replay(call, result, fault)
        for on_host, on_device in before:
            ttnn.copy_host_to_device_tensor(on_host, on_device)
        return outcome

    tally, correlations = under(checking()), under(_comparison_mode())
    assert tally.judged == 1, tally
    return call.name, bool(tally.wrong), min(correlations)


def beside_comparison_mode(model: Any, tokens: list[int]) -> dict[str, Any]:
    """The simulator is slow, so the model runs once. Both checks judge a call alone, and are then shown the calls."""
    calls: list[tuple[hook.TtnnCall, Any]] = []

    def keep(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        result = proceed()
        calls.extend([(call, result)] * (not call.name.endswith("_torch")))
        return result

    with hook.listening(keep):
        model.next_token(tokens)
    found = {CLEAN: [_by_both(*each) for each in calls]}
    for name, fault in PLANTED.items():
        call, result = [each for each in calls if each[0].name == f"ttnn.{fault.op}"][fault.call]
        found[name] = [_by_both(call, result, fault)]
    seconds = []
    keep_freed_memory()  # as --check-ops does. Comparison mode gains from it too.
    for mode in (checking, _comparison_mode):
        with mode():
            seconds.append(best_seconds(lambda: list(itertools.starmap(_replay, calls))))
    return {"calls": found, "seconds": seconds}


if __name__ == "__main__":
    file, text = json.loads(sys.argv[2])
    device = ttnn.open_device(device_id=0)
    answer = globals()[sys.argv[1]](faults.example.Gpt2(device, file), text)
    Path("answer.json").write_text(json.dumps(answer), encoding="utf-8")
    ttnn.close_device(device)
