"""The checks that every case gets.

A device call can take a minute on the simulator, so three eager calls serve them all. The first keeps its output, so
the second must write elsewhere. That output is then poisoned and freed. The third finds the allocator as the second
did, so it gets the poisoned address, and it is given the second set of inputs. Since its address is known beforehand,
the memory around that output can be watched as well.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from devrun.errors import UserError
from devrun.probe import cycles, tensors
from devrun.probe.artifacts import WrongResult
from devrun.probe.auto_bound import AutoBound
from devrun.probe.binding import Binding, why_unjudged
from devrun.probe.declaration import Trial
from devrun.probe.device import Device, NotTraceable, Tensors, read_all
from devrun.probe.guards import Guards
from devrun.probe.inputs import ExpectedResults, InputSet, as_arrays, closeness_metrics, error_metrics
from devrun.probe.mesh import Part, difference, disagreement, split
from devrun.probe.poison import Poison
from devrun.probe.scorecard import Scorecard
from devrun.reference.chunks import Array, same_bits
from devrun.reference.comparison import Comparison, compare, count_unequal
from devrun.wire.rows import BOUND_KEY

MODEL_STEP = "host model"
# Causes come before their symptoms: a kernel that damages its input also fails most of the later ones.
CHECKS = (
    "shape",
    "inputs_unchanged",
    "no_stray_write",
    "all_written",
    "bound",
    "eager_equal",
    "second_input",
    "no_leak",
    "trace_equal",
)
REPLICA_CHECK = "replicas_equal"
VALUE_CHECKS = tuple(check for check in CHECKS if check not in ("shape", "no_leak"))
_TOO_WIDE = "the bound is too wide to judge these results"


class CommonChecks:
    """Runs the checks of one case, in the order of its public methods."""

    def __init__(
        self, device: Device, trial: Trial, scorecard: Scorecard, guards: Guards, first: InputSet, second: InputSet
    ) -> None:
        self._device, self._trial, self._scorecard, self._guards = device, trial, scorecard, guards
        self._first, self._second = first, second
        self._has_values = not device.runtime.lacks("values")
        self._poison = Poison(device, trial, (first, second))
        self._poisoned: list[tuple[Any, int]] = []
        self._second_results: list[Array] = []
        self._forms: list[dict[str, Any]] = []
        self._bindings: list[list[Binding]] = []
        self._auto_bound: AutoBound | None = None
        self.outputs: Tensors = []
        """Those of the first call."""
        self.results: list[Array] = []
        """Their values, part by part, if the target computes any."""
        self.parts: list[Part] = []
        """What each chip holds of each output."""
        self.wrong_result: WrongResult | None = None
        """The first result that was wrong."""

    def first_call(self) -> ExpectedResults | None:
        """Returns what was expected, or None if the shape is wrong, so that nothing else can be judged."""
        self._scorecard.start("first call")
        self.outputs = self._call(self._trial.kernel, record=not self._trial.as_accurate_as)
        self._forms = [tensors.form(output) for output in self.outputs]
        mesh, shards = self._device.mesh, self._trial.shards_of(len(self.outputs))
        shapes = [mesh.whole_shape(output.shape, shard) for output, shard in zip(self.outputs, shards, strict=True)]
        size = sum(map(math.prod, shapes))
        if self._scorecard.metrics["n"] is None:  # else it is a parameter, as of a matmul
            self._scorecard.metrics["n"] = size
        if self._has_values:
            self.results = read_all(self.outputs)

        self._scorecard.start(MODEL_STEP)
        expected = ExpectedResults.of(self._trial, self._first.values)
        problem = self._mesh_problem(expected.shape_problem(shapes)) or (None if size else "the output has no elements")
        self._scorecard.judge("shape", problem)
        if problem:
            return None
        self.parts = mesh.parts(shapes, shards)
        if self._has_values:
            self._record_stock_function()
            expected = self._with_auto_bound(expected, self._first)
            comparisons = expected.split(self.parts).compare(self.results)
            self._judge_values("bound", comparisons, self.results, expected, self._first)
            self._scorecard.metrics.update(error_metrics("kernel", comparisons))
            self._scorecard.metrics[BOUND_KEY] = max(comparisons, key=lambda each: each.max_error).bound
            self._scorecard.metrics.update(
                closeness_metrics("kernel", self.results, expected, self.outputs, self.parts)
            )
            self._scorecard.metrics["neq_host_model"] = self._unequal_to_host_model(expected)
        return expected

    def warm_calls(self, loop: int) -> None:
        """The same inputs `loop` times over, then the second set."""
        if not self._inputs_are_allocated():
            return
        self._scorecard.start("repeated call")
        with self._guards.room_for_outputs():
            self._repeat_call(2)
            before = self._device.allocated_bytes()
            for number in range(3, loop + 2):
                self._repeat_call(number)
            self._scorecard.start("second input")
            with self._guards.around_outputs():
                self._second_results = self._call_on_poison(self._second, f"call {loop + 2}", poison=False)
            self._judge_leak(before, calls=loop)
        if self._poisoned == tensors.addresses(self.outputs):
            # The op writes every result to one tensor, which the probe's own checks expect to hold the first.
            self._device.call(self._trial.kernel, self._first.device)
        if self._has_values:
            self._judge_inputs()
            self._judge_guards()

    def second_input(self) -> None:
        """Judge the result that the last warm call gave."""
        self._scorecard.start(MODEL_STEP)
        expected = self._with_auto_bound(ExpectedResults.of(self._trial, self._second.values), self._second)
        comparisons = expected.split(self.parts).compare(self._second_results)
        cause = "" if all(comparisons) else self._second_cause()
        repeats = all(map(same_bits, self._second_results, self.results))
        blind = "both sets of inputs have the same result, so a stale one would not show" if repeats else None
        self._judge_values("second_input", comparisons, self._second_results, expected, self._second, cause, blind)
        # One set may cancel to less than a worst-case bound. If both do, no value of that output has been judged.
        for position, bindings in enumerate(zip(*self._bindings, strict=True)):
            if why := why_unjudged(bindings):
                cure = "tighten it, or give inputs whose results are larger"
                if self._auto_bound:
                    cure = "probe fewer ops at a time, give them more precision, or use --check-ops"
                self._scorecard.judge("bound", f"{_which(position, self.outputs)}{_TOO_WIDE}: {why}; {cure}")

    def trace(self, loop: int) -> None:
        """Captured on the tensors of the last call, as a model does, so an op that remembers that call is found out.

        Leaves the first set's values in them.
        """
        self._scorecard.start("trace")
        calls: list[Tensors] = []
        try:
            with self._device.trace(
                lambda: calls.append(self._device.enqueue(self._trial.kernel, self._second.device)), calls=2
            ) as replay:
                for outputs in calls:
                    if problem := self._judge_form(outputs, "a traced call"):
                        self._scorecard.judge("trace_equal", problem)
                        return
                for number in range(1, loop + 1):
                    self._judge_replay(replay, calls, f"replay {number}", new_input=False)
                self._second.fill(self._device, self._first)
                self._judge_replay(replay, calls, "the replay with new input", new_input=True)
        except NotTraceable as error:
            self._scorecard.judge("trace_equal", f"the kernel cannot be captured in a trace: {error}")

    def free_second_inputs(self) -> None:
        """The spare pages of a buffer can be read only once it has been freed. No baseline has seen these buffers."""
        if self._has_values:
            self._scorecard.start("guards")
            for tensor in self._second.device:
                tensor.deallocate(True)
            self._guards.read_spare_pages()
            self._judge_guards()

    def _call(self, function: Callable[..., Any], *, record: bool) -> Tensors:
        """On the first inputs."""
        records = record and self._trial.has_auto_bound and self._has_values
        auto_bound = AutoBound(self._first.device, len(self._device.mesh.ids)) if records else None
        with auto_bound.recording() if auto_bound else contextlib.nullcontext():
            outputs = self._device.call(function, self._first.device)
        if not all(tensors.is_on_device(output) for output in outputs):
            raise TypeError("the kernel returned a tensor on the host; leave the result on the device")
        if auto_bound:
            auto_bound.end(outputs)
            self._auto_bound = auto_bound
        return outputs

    def _record_stock_function(self) -> None:
        if self._trial.as_accurate_as and self._inputs_are_allocated():
            self._scorecard.start("as_accurate_as")
            stock = self._call(self._trial.as_accurate_as, record=True)
            theirs, ours = ([tuple(output.shape) for output in call] for call in (stock, self.outputs))
            if theirs != ours:
                raise UserError(f"its outputs have the shapes {theirs}, and the kernel's {ours}")
            self._scorecard.start(MODEL_STEP)

    def _with_auto_bound(self, expected: ExpectedResults, inputs: InputSet) -> ExpectedResults:
        if self._auto_bound is None:
            return expected
        return expected.allowing(self._auto_bound.errors(inputs.values, inputs.parts), self.parts)

    def _mesh_problem(self, shape_problem: str | None) -> str | None:
        chips = len(self._device.mesh.ids)
        if (fewest := min(map(tensors.chips_of, self.outputs))) < chips:
            return f"an output is on only {fewest} of the {chips} chips"
        if shape_problem and chips > 1:
            each = " and ".join(str(tuple(output.shape)) for output in self.outputs)
            return f"{shape_problem}; each of the {chips} chips holds {each}, put together as output_shard says"
        return shape_problem

    def _judge_guards(self) -> None:
        if self._guards.stray_writes:
            self._scorecard.judge("no_stray_write", "\n".join(self._guards.stray_writes))
        elif self._guards.why_unguarded:
            self._scorecard.skip(["no_stray_write"], self._guards.why_unguarded)
        else:
            self._scorecard.judge("no_stray_write", None)

    def _judge_form(self, outputs: Tensors, call: str) -> str | None:
        """Returns how this call's outputs differ from the first's in anything but their values."""
        if len(outputs) != len(self._forms):
            changes = [f"{len(outputs)} outputs, not {len(self._forms)}"]
        else:
            changes = [
                f"{_which(position, outputs)}the {what} is {now}, not {first[what]}"
                for position, (output, first) in enumerate(zip(outputs, self._forms, strict=True))
                for what, now in tensors.form(output).items()
                if now != first[what]
            ]
        problem = f"{call} gave another kind of tensor than call 1: {'; '.join(changes)}" if changes else None
        self._scorecard.judge("shape", problem)
        return problem

    def _unequal_to_host_model(self, expected: ExpectedResults) -> int:
        if self._trial.host_model:
            modelled = as_arrays(self._trial.host_model(*self._first.values))
            if problem := expected.shape_problem([values.shape for values in modelled]):
                raise ValueError(f"host_model and model disagree: {problem}")
            modelled = split(modelled, self.parts)
        else:
            exact = zip(split(expected.values, self.parts), self.parts, strict=True)
            modelled = [tensors.rounded(values, self.outputs[part.tensor].dtype) for values, part in exact]
        return sum(map(count_unequal, self.results, modelled))

    def _repeat_call(self, number: int) -> None:
        results = self._call_on_poison(self._first, f"call {number}", poison=True)
        if self._has_values:
            differs = self._difference(results, self.results, self._first)
            self._scorecard.judge(
                "eager_equal",
                differs and f"call {number} differs from call 1 on the same input, as in a race\n{differs}",
            )

    def _call_on_poison(self, inputs: InputSet, name: str, *, poison: bool) -> list[Array]:
        with cycles.counted(self._scorecard.metrics):
            outputs = self._device.call(self._trial.kernel, inputs.device)
        problem = self._judge_form(outputs, name)
        sizes = [[(tuple(each.shape), tensors.chips_of(each)) for each in call] for call in (outputs, self.outputs)]
        if sizes[0] != sizes[1]:
            raise ValueError(problem)
        if not self._has_values:
            return []
        self._guards.note_outputs(outputs)
        results = read_all(outputs)
        if self._poisoned == tensors.addresses(outputs):
            self._scorecard.judge("all_written", self._poison.remains(outputs, results, self.parts, inputs))
        elif self._poisoned:
            self._scorecard.skip(["all_written"], "the next call's output did not get the poisoned address")
        if poison and self._poison.apply(outputs):
            self._poisoned = tensors.addresses(outputs)
        elif poison:
            self._scorecard.skip(["all_written"], "the output is a view of an input")
        return results

    def _judge_leak(self, before: dict[str, int], calls: int) -> None:
        growth = {kind: now - before[kind] for kind, now in self._device.allocated_bytes().items()}
        leaks = " and ".join(f"{size} bytes of {kind}" for kind, size in growth.items() if size > 0)
        problem = f"{leaks} stayed allocated after {calls} warm call{'s' * (calls > 1)}: the kernel leaks a tensor"
        self._scorecard.judge("no_leak", problem if leaks else None)

    def _inputs_are_allocated(self) -> bool:
        freed = [position for position, tensor in enumerate(self._first.device) if not tensor.is_allocated()]
        if freed:
            self._scorecard.judge("inputs_unchanged", f"the kernel freed input {freed[0]}")
        return not freed

    def _judge_inputs(self) -> None:
        self._scorecard.judge("inputs_unchanged", None)
        for inputs in (self._first, self._second):
            for position, (tensor, values) in enumerate(zip(inputs.device, inputs.values, strict=True)):
                if damage := _damage(tensor, values, inputs.parts[position]):
                    self._device.overwrite(tensor, inputs.host[position])
                    cause = "the kernel wrote to input {}"
                    if _damage(tensor, values, inputs.parts[position]):
                        cause = "input {} does not survive the trip to the device and back, even with no kernel"
                    self._scorecard.judge("inputs_unchanged", f"{cause.format(position)}: {damage}")

    def _second_cause(self) -> str:
        """Try the model on the first set's values, for every input and then for each in turn."""
        if self._scorecard.failed:
            return ""
        cure = "a cached program has probably kept the buffer's address"
        if all(map(same_bits, self._second_results, self.results)):
            return f"the result is that of the first inputs: {cure}\n"
        for position in range(len(self._first.values) if len(self._first.values) > 1 else 0):
            mixed = list(self._second.values)
            mixed[position] = self._first.values[position]
            expected = self._with_auto_bound(
                ExpectedResults.of(self._trial, mixed), replace(self._second, values=mixed)
            )
            if all(expected.split(self.parts).compare(self._second_results)):
                return f"input {position} was still read from the first call's tensor: {cure}\n"
        if any((values < 0).all() for values in self._second.values):
            return "wrong only for the all-negative input, as when zero padding leaks into the result\n"
        return "right for the first inputs, but not for the second\n"

    def _judge_replay(self, replay: Callable[[], float], calls: list[Tensors], name: str, *, new_input: bool) -> None:
        for outputs in calls:
            self._poison.apply(outputs)
        replay()
        eager, inputs = (self.results, self._first) if new_input else (self._second_results, self._second)
        for number, outputs in enumerate(calls, 1):
            results = read_all(outputs)
            problem = self._difference(results, eager, inputs)
            if problem and (unwritten := self._poison.remains(outputs, results, self.parts, inputs)):
                problem = f"the replay did not write its output: {unwritten}"
            elif problem and new_input and all(map(same_bits, results, self._second_results)):
                problem = "the result is that of the old input: the trace has baked its input in"
            self._scorecard.judge("trace_equal", problem and f"call {number} of {name} differs from eager: {problem}")

    def _judge_values(
        self,
        check: str,
        comparisons: list[Comparison],
        results: list[Array],
        expected: ExpectedResults,
        inputs: InputSet,
        preface: str = "",
        why_blind: str | None = None,
    ) -> None:
        self._bindings.append(expected.bindings(inputs.values))
        if why_blind or any(each.why_loose for each in self._bindings[-1]):
            self._scorecard.skip([check], why_blind or _TOO_WIDE)
        else:
            self._scorecard.judge(check, None)
        if wrong := [position for position, comparison in enumerate(comparisons) if not comparison]:
            first, on_chips = wrong[0], expected.split(self.parts)
            chips = list(dict.fromkeys(self.parts[position].chip for position in wrong))
            others = f"\nalso wrong: {', '.join(chips[1:])}" if chips[1:] else ""
            self._scorecard.judge(check, f"{preface}{self.parts[first].label}{comparisons[first]}{others}")
            self.wrong_result = self.wrong_result or WrongResult(
                results[first], on_chips.values[first], on_chips.bounds[first], expected.rtol, inputs.values
            )
        if has_replicas(self._device, self._trial):
            self._scorecard.judge(REPLICA_CHECK, disagreement(results, self.parts))

    def _difference(self, results: Sequence[Array], earlier: Sequence[Array], inputs: InputSet) -> str | None:
        for part, got, wanted in zip(self.parts, results, earlier, strict=True):
            if not same_bits(got, wanted):
                self.wrong_result = self.wrong_result or WrongResult(got, wanted, np.zeros(()), 0, inputs.values)
                return f"{part.label}{difference(got, wanted)}"
        return None


def has_replicas(device: Device, trial: Trial) -> bool:
    return any(map(device.mesh.has_replicas, trial.shards_of()))


def _damage(tensor: Any, values: Array, parts: Sequence[Part]) -> str | None:
    """How an input on the device differs from its values."""
    for part, now, before in zip(parts, tensors.fetch(tensor), split([values], parts), strict=True):
        if before.size and count_unequal(now, before):
            return f"{part.label}{compare(now, before)}"
    return None


def _which(position: int, outputs: Tensors) -> str:
    return f"output {position}: " if len(outputs) > 1 else ""
