"""The part of check_ops.py that runs on a target. It writes its answer to answer.json."""

from __future__ import annotations

import contextlib
import importlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from devrun.opcheck import hook
from devrun.opcheck.checker import checking

import ttnn

# Not as a member of its package, which needs more than a target's Python has.
faults: Any = importlib.import_module("model_faults")
CLEAN = "no fault"
PLANTED = {f"{each.op}: {each.what}": each for each in (*faults.FAULTS, faults.TOO_SMALL)}


def _best_seconds(function: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        function()
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def added_seconds(model: Any, tokens: list[int]) -> float:
    plain = _best_seconds(lambda: model.next_token(tokens))
    with checking():
        return _best_seconds(lambda: model.next_token(tokens)) - plain


def blames(model: Any, tokens: list[int]) -> dict[str, Any]:
    planted = {CLEAN: faults.FAULTS[0]._replace(call=-1), **PLANTED}
    return {name: faults.blame(fault, model, tokens, to_the_end=True) for name, fault in planted.items()}


@contextlib.contextmanager
def _comparison_mode() -> Iterator[list[float]]:
    """Yields the lowest correlation of each op that it compares."""
    found: list[float] = []

    def record(local_tensor_comparison_records: list[dict[str, Any]], **_: Any) -> None:
        found.extend(sorted(each["actual_pcc"] for each in local_tensor_comparison_records)[:1])

    usual, ttnn.graph.record_tensor_comparison_data = ttnn.graph.record_tensor_comparison_data, record
    try:
        with ttnn.manage_config("enable_comparison_mode", True):
            yield found
    finally:
        ttnn.graph.record_tensor_comparison_data = usual


def _replay(call: hook.TtnnCall, result: Any, fault: Any = None) -> None:
    """Makes the call again, with the result that the kernel once gave in place of the kernel."""
    operation, body = call.operation, call.operation.function
    before = [(ttnn.from_device(each), each) for each in call.operands if fault and hook.is_on_device(each)]
    operation.function = lambda *_, **__: faults.spoilt(fault, result, call.operands) if fault else result
    operation._slow_operation = None  # comparison mode's copy, which holds on to the body
    try:
        operation(*call.arguments, **call.keywords)
    finally:
        operation.function, operation._slow_operation = body, None
    for on_host, on_device in before:
        ttnn.copy_host_to_device_tensor(on_host, on_device)


def beside_comparison_mode(model: Any, tokens: list[int]) -> dict[str, Any]:
    """The simulator is slow, so the model runs once. Both checks judge a call alone, and are then shown the calls."""
    calls: list[tuple[hook.TtnnCall, Any]] = []

    def keep(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        result = proceed()
        calls.extend([(call, result)] * (not call.name.endswith("_torch")))
        return result

    def whole_pass() -> None:
        for call, result in calls:
            _replay(call, result)

    def by_both(function: Callable[..., None], *arguments: Any) -> tuple[int, list[float]]:
        with checking() as tally:
            function(*arguments)
        with _comparison_mode() as correlations:
            function(*arguments)
        return tally.wrong, correlations

    with hook.listening(keep):
        model.next_token(tokens)
    found = {CLEAN: by_both(whole_pass)}
    for name, fault in PLANTED.items():
        call, result = [each for each in calls if each[0].name == f"ttnn.{fault.op}"][fault.call]
        found[name] = by_both(_replay, call, result, fault)
    seconds = []
    for mode in (checking, _comparison_mode):
        with mode():
            seconds.append(_best_seconds(whole_pass))
    return {"calls": found, "seconds": seconds}


if __name__ == "__main__":
    file, text = json.loads(sys.argv[2])
    device = ttnn.open_device(device_id=0)
    answer = globals()[sys.argv[1]](faults.example.Gpt2(device, file), text)
    Path("answer.json").write_text(json.dumps(answer), encoding="utf-8")
    ttnn.close_device(device)
