"""One call that has run, held to its entry or to ttnn's golden function, chip by chip."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from devrun.opcheck import golden, weights
from devrun.opcheck.collectives import COLLECTIVES, expected_of_each_chip
from devrun.opcheck.hook import TtnnCall, flat, is_on_device
from devrun.opcheck.host import Snapshot, device_of, host_call, tensors_among
from devrun.opcheck.own import USERS_MODELS
from devrun.reference import (
    Answer,
    Call,
    CannotJudgeError,
    HostTensor,
    OpEntry,
    OpJudgement,
    judge,
    judge_values,
    lookup,
)
from devrun.wire import machine

_BYTES_IF_MOVED, _BYTES_IF_COMPUTED = 40, 80
"""What judging takes for each element of a result. Measured."""
_ALWAYS_TRIED = 1 << 28


def judge_call(call: TtnnCall, before: Mapping[int, Snapshot], result: Any, chips: int) -> OpJudgement:
    """`before` has each tensor among the call's operands, by its `id`."""
    outputs = list(tensors_among(flat([result])).values())
    if why := _lack_of_memory(call, outputs):
        return OpJudgement(Answer.NOT_JUDGED, why)
    if call.name in COLLECTIVES and chips > 1:
        return _as_collective(call, before, outputs, chips)
    if entry := lookup(call.name):
        return _by_entry(entry, call, before, outputs, chips)
    # On a mesh the op may be one in which the chips exchange values.
    if chips > 1 or not outputs or not golden.has_golden_function(call):
        return OpJudgement(Answer.NOT_JUDGED, "it has no entry")
    inputs = {key: snapshot.on_chip() for key, snapshot in before.items()}
    return golden.judge_by_golden_function(call, inputs, [Snapshot.of(outputs[0]).on_chip()])


def _lack_of_memory(call: TtnnCall, outputs: list[Any]) -> str | None:
    """The kernel would kill a command that runs well without the check."""
    only_moves = (entry := lookup(call.name)) and not entry.error
    needed = sum(math.prod(each.shape) for each in outputs) * (_BYTES_IF_MOVED if only_moves else _BYTES_IF_COMPUTED)
    if needed < _ALWAYS_TRIED or needed < (free := machine.free_memory()):
        return None
    return f"judging its result takes about {needed / 1e9:.1f} GB of the host's memory, and {free / 1e9:.1f} GB is free"


def has_own_model(name: str) -> bool:
    """Whether an op that was judged had more than ttnn's golden function to be held to."""
    return name in COLLECTIVES or lookup(name) is not None


def _by_entry(
    entry: OpEntry, call: TtnnCall, before: Mapping[int, Snapshot], outputs: list[Any], chips: int
) -> OpJudgement:
    operands = tensors_among(call.operands)
    judgements, results, overwritten = [], [Snapshot.of(output, chips) for output in outputs], []
    for chip in range(chips):
        inputs = {key: snapshot.as_read(chip) for key, snapshot in before.items()}
        on_host = host_call(call, inputs)
        may_change = entry.overwritten(on_host)
        overwritten = [operands[key] for key, tensor in inputs.items() if tensor in may_change]
        results = results or [Snapshot.of(tensor, chips) for tensor in overwritten]  # some return nothing
        judgements.append(_judge_on_one_chip(entry, on_host, [each.on_chip(chip) for each in results]))
    return _in_all(judgements, operands, before, [*outputs, *overwritten])


def _judge_on_one_chip(entry: OpEntry, call: Call, results: list[HostTensor]) -> OpJudgement:
    if call.name in USERS_MODELS:
        return judge(weights.converted(call, weights.whole), results)
    with contextlib.suppress(CannotJudgeError):  # `judge` says why
        if results and (expected := weights.expected_by_columns(entry, call, results[0].format)):
            return judge_values(results[0].values, expected)
    return judge(weights.in_float64(call), results)


def _as_collective(call: TtnnCall, before: Mapping[int, Snapshot], outputs: list[Any], chips: int) -> OpJudgement:
    tensor, *dims = call.arguments or [call.keywords["input_tensor"]]
    held, result = [before[id(tensor)].on_chip(chip) for chip in range(chips)], Snapshot.of(outputs[0], chips)
    try:
        expected = expected_of_each_chip(call.name, dims, call.keywords, held, tuple(device_of(call).shape))
    except CannotJudgeError as error:
        return OpJudgement(Answer.NOT_JUDGED, f"its model does not cover {error}")
    judgements = [judge_values(result.on_chip(chip).values, wanted) for chip, wanted in enumerate(expected)]
    return _in_all(judgements, {id(tensor): tensor}, before, outputs)


def _in_all(
    of_chips: Sequence[OpJudgement], operands: Mapping[int, Any], before: Mapping[int, Snapshot], written: list[Any]
) -> OpJudgement:
    chips = len(of_chips)
    chip = max(range(chips), key=lambda chip: (list(Answer).index(of_chips[chip].answer), of_chips[chip].share))
    worst = of_chips[chip]
    if worst.answer is not Answer.WRONG:
        return _changed_input(operands, before, written, chips) or worst
    if chips == 1:
        return worst
    count = sum(each.answer is Answer.WRONG for each in of_chips)
    return replace(worst, text=f"on {count} of the mesh's {chips} chips, and most on chip {chip}: {worst.text}")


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
