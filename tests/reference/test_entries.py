"""Tests over the whole table, so that a new entry needs none of its own. tests/conformance holds it to real kernels."""

from dataclasses import replace

import pytest
import torch

from devrun.reference import (
    Answer,
    Call,
    CannotJudgeError,
    Drawn,
    Format,
    HostTensor,
    Uncertainty,
    entries,
    judge,
    judge_values,
    lookup,
)
from devrun.reference.call import with_tensors
from devrun.reference.release import NEWEST
from devrun.reference.samples import FromTtnn

STOCK = [entry for entry in entries() if entry.name.startswith("ttnn.")]
each_sample = pytest.mark.parametrize(
    ("entry", "sample"),
    [pytest.param(e, sample, id=f"{e.name}-{index}") for e in STOCK for index, sample in enumerate(e.samples)],
)


def call_of(entry, sample):
    generator = torch.Generator().manual_seed(0)

    def made(value):
        if isinstance(value, list | tuple):
            return tuple(map(made, value))
        if not isinstance(value, Drawn):
            return value.plain if isinstance(value, FromTtnn) else value
        values = value.draw(generator)
        held = values.bfloat16() if values.is_floating_point() else values
        return HostTensor(held.double(), value.format or Format.BFLOAT16)

    return Call(entry.name, made(sample.args), {name: made(value) for name, value in sample.kwargs.items()}, NEWEST)


def stored(entry, call):
    """The exact results, rounded once."""
    in_integers = all(each.format.is_integer for each in call.tensors) and call.tensors
    return [
        HostTensor(exact.double(), Format.INT32)
        if in_integers or exact.dtype is torch.int64
        else HostTensor(exact.bfloat16().double(), Format.BFLOAT16)
        for exact in entry.compute(call)
    ]


def test_every_entry_has_a_sample():
    assert [entry.name for entry in STOCK if not entry.samples] == []


@each_sample
def test_the_exact_result_is_right_and_spoilt_ones_are_wrong(entry, sample):
    call = call_of(entry, sample)
    before = [each.values.clone() for each in call.tensors]
    first, *others = stored(entry, call)
    assert judge(call, [first, *others]).answer is Answer.RIGHT
    assert all(map(torch.equal, before, (each.values for each in call.tensors)))

    values = first.values
    largest = values.nan_to_num(0).abs().flatten().argmax()
    spoilt = {
        "one NaN": values.flatten().index_fill(0, largest, torch.nan).view(values.shape),
        "one element": values.flatten()
        .index_fill(0, largest, -1 if values.flatten()[largest] >= 0 else 1)
        .view(values.shape),
        "another shape": values.unsqueeze(0),
    }
    if values.any():
        spoilt |= {"zeros": values * 0, "scaled": values * 0.85}
    if len(values.unique()) > 1:
        spoilt["moved"] = values.flatten().roll(1).view(values.shape)
    for how, wrong in spoilt.items():
        assert judge(call, [replace(first, values=wrong), *others]).answer is Answer.WRONG, how


@each_sample
def test_an_argument_that_an_entry_does_not_know_is_never_passed_over(entry, sample):
    call = call_of(entry, sample)
    found = judge(replace(call, kwargs={**call.kwargs, "negate": True}), stored(entry, call))
    moves_anywhere = any(each.kind is each.VAR_KEYWORD for each in entry.signature.parameters.values())
    assert found.answer is (Answer.RIGHT if moves_anywhere else Answer.NOT_JUDGED)


@each_sample
def test_what_an_operands_error_does_to_the_result_is_within_the_bound(entry, sample):
    """The first tensor is off by 3%, as a whole or element by element."""
    call, generator = call_of(entry, sample), torch.Generator().manual_seed(1)
    operand = next((each for each in call.tensors if not each.format.is_integer), None)

    def with_operand(new):
        args, kwargs = with_tensors((call.args, call.kwargs), lambda each: new if each is operand else each)
        return replace(call, args=args, kwargs=kwargs)

    if operand is None:
        assert not any(each.error.noise.any() for each in entry.expect(call, [Format.BFLOAT16]))
        return
    step = 0.03 * operand.values
    formats = [each.format for each in stored(entry, call)]
    expected = entry.expect(with_operand(replace(operand, error=Uncertainty(step.abs()))), formats)
    for factor in (0.999, -0.999, 2 * torch.rand(step.shape, generator=generator) - 1):
        moved = entry.compute(with_operand(replace(operand, values=operand.values + factor * step)))
        for result, wanted in zip(moved, expected, strict=True):
            found = judge_values(result.double(), wanted)
            assert found.answer is not Answer.WRONG, found.text


def test_an_op_without_an_entry_or_a_result_is_not_judged():
    x = HostTensor(torch.ones(2, 2).double(), Format.BFLOAT16)
    assert judge(Call("ttnn.no_such_op", (x,)), [x]).answer is Answer.NOT_JUDGED
    assert judge(Call("ttnn.abs", (x,)), []).answer is Answer.NOT_JUDGED


def test_an_entry_for_a_later_release_does_not_judge_an_earlier_one():
    entry = lookup("ttnn.fold")
    with pytest.raises(CannotJudgeError, match="this release"):
        entry.compute(replace(call_of(entry, entry.samples[0]), release=(0, 60)))


@pytest.mark.parametrize(("name", "factor"), [("softmax", 0.97), ("layer_norm", 0.97), ("rms_norm", 0.96)])
def test_a_small_scale_of_every_row_is_found(name, factor):
    entry = lookup(f"ttnn.{name}")
    call = call_of(entry, entry.samples[0])
    (result,) = stored(entry, call)
    assert judge(call, [replace(result, values=result.values * factor)]).answer is Answer.WRONG


@pytest.mark.parametrize("name", ["ttnn.typecast", "ttnn.clone"])
@pytest.mark.parametrize(("largest", "answer"), [(7.96875, Answer.RIGHT), (7.5, Answer.WRONG)])
def test_a_block_whose_largest_value_rounds_up_to_a_power_of_two_has_twice_the_step(name, largest, answer):
    values, held = (torch.tensor([[largest, other]]).double() for other in (5.78125, 5.875))
    call = Call(name, (HostTensor(values, Format.BFLOAT16),))
    assert judge(call, [HostTensor(held, Format.BFLOAT8_B)]).answer is answer
