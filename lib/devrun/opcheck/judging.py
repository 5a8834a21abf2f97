"""One call that has run, held to its entry or to ttnn's golden function, chip by chip."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from devrun.opcheck import golden
from devrun.opcheck.hook import TtnnCall, flat, is_on_device
from devrun.opcheck.host import Snapshot, host_call, tensors_among
from devrun.reference import Answer, OpEntry, OpJudgement, judge, judge_values, lookup


def judge_call(call: TtnnCall, before: Mapping[int, Snapshot], result: Any, chips: int) -> OpJudgement:
    """`before` has each tensor among the call's operands, by its `id`."""
    outputs = list(tensors_among(flat([result])).values())
    if entry := lookup(call.name):
        return _by_entry(entry, call, before, outputs, chips)
    # On a mesh the op may be one in which the chips exchange values.
    if chips > 1 or not outputs or not golden.has_golden_function(call):
        return OpJudgement(Answer.NOT_JUDGED, "it has no entry")
    inputs = {key: snapshot.on_chip() for key, snapshot in before.items()}
    return golden.judge_by_golden_function(call, inputs, [Snapshot.of(outputs[0]).on_chip()])


def _by_entry(
    entry: OpEntry, call: TtnnCall, before: Mapping[int, Snapshot], outputs: list[Any], chips: int
) -> OpJudgement:
    operands = tensors_among(call.operands)
    judgements, results, overwritten = [], [Snapshot.of(output, chips) for output in outputs], []
    for chip in range(chips):
        inputs = {key: snapshot.on_chip(chip) for key, snapshot in before.items()}
        on_host = host_call(call, inputs)
        may_change = entry.overwritten(on_host)
        overwritten = [operands[key] for key, tensor in inputs.items() if tensor in may_change]
        results = results or [Snapshot.of(tensor, chips) for tensor in overwritten]  # some return nothing
        found = judge(on_host, [each.on_chip(chip) for each in results])
        judgements.append(replace(found, text=f"on chip {chip} of the mesh: {found.text}") if chips > 1 else found)
    worst = max(judgements, key=lambda each: (list(Answer).index(each.answer), each.share))
    if worst.answer is Answer.WRONG:
        return worst
    return _changed_input(operands, before, [*outputs, *overwritten], chips) or worst


def _changed_input(
    operands: Mapping[int, Any], before: Mapping[int, Snapshot], written: Iterable[Any], chips: int
) -> OpJudgement | None:
    """An op may free an input, and works in place if it returns the input's buffer."""
    in_place = {_place(tensor) for tensor in written if is_on_device(tensor)}
    for position, (key, tensor) in enumerate(operands.items()):
        if not (is_on_device(tensor) and tensor.is_allocated()) or _place(tensor) in in_place:
            continue
        now = Snapshot.of(tensor, chips)
        if not now.has_bits_of(before[key]):
            changes = (judge_values(now.on_chip(chip).values, before[key].on_chip(chip)) for chip in range(chips))
            where = next((each.text for each in changes if each.answer is Answer.WRONG), "a NaN or the sign of a zero")
            return OpJudgement(Answer.WRONG, f"it changed its input {position}, counting tensors from 0: {where}")
    return None


def _place(tensor: Any) -> tuple[Any, int]:
    return tensor.memory_config().buffer_type, tensor.buffer_address()
