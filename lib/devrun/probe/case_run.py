"""One case from set-up to release: the common checks, then the probe's own, its baselines and the timing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from devrun.emu.strict import NotModelledError
from devrun.opcheck.checker import checking
from devrun.probe import profiler, tensors, timing
from devrun.probe.artifacts import ArtifactStore
from devrun.probe.checks import CHECKS, REPLICA_CHECK, VALUE_CHECKS, CommonChecks, has_replicas
from devrun.probe.declaration import Baseline, Outcome, Trial
from devrun.probe.device import Device, NotTraceable, as_tensors, describe, read_all
from devrun.probe.graph import Footprint, footprint
from devrun.probe.guards import Guards
from devrun.probe.inputs import ExpectedResults, closeness_metrics, draw, error_metrics
from devrun.probe.mesh import split
from devrun.probe.scorecard import Scorecard
from devrun.reference.closeness import Closeness
from devrun.reference.comparison import Comparison, compare


class TrialOptions(NamedTuple):
    seed: int = 0
    loop: int = 1
    """How often each call and each replay is repeated."""
    timed: bool = False
    why_no_profiler: str | None = "the profiler was not switched on before the device was opened"


class CaseRun:
    def __init__(self, device: Device, name: str, trial: Trial, scorecard: Scorecard, options: TrialOptions) -> None:
        self._device, self._name, self._trial, self._scorecard, self._options = device, name, trial, scorecard, options
        self._lacks = device.runtime.lacks
        self._declare()
        scorecard.start("inputs")
        self._guards = Guards(device)
        self._inputs = draw(device, self._guards, trial.inputs, options.seed, name, second=False)
        self._second = self._inputs
        if not self._lacks("values"):
            self._second = draw(device, self._guards, trial.inputs, options.seed, name, second=True)

    def run(self, store: ArtifactStore) -> None:
        checks = CommonChecks(self._device, self._trial, self._scorecard, self._guards, self._inputs, self._second)
        try:
            self._run_checks(checks)
        finally:
            if checks.wrong_result:
                self._scorecard.artifacts.update(store.keep(self._name, checks.wrong_result))

    def _declare(self) -> None:
        """Every check starts as skipped and every metric as null, so a case that stops early claims nothing."""
        trial, metrics = self._trial, self._scorecard.metrics
        equalities = [f"{name}_equal" for name, baseline in trial.baselines.items() if baseline.must_equal]
        equalities += [REPLICA_CHECK] * has_replicas(self._device, trial)
        if "kernel" in trial.baselines or {*CHECKS, *equalities} & {*trial.checks} or {*CHECKS} & {*equalities}:
            raise ValueError(f"a check or baseline takes a name that the harness uses: kernel, {', '.join(CHECKS)}")
        self._scorecard.skip([*CHECKS, *equalities, *trial.checks], "the case stopped before this check")
        if reason := self._lacks("trace"):
            self._scorecard.skip(["trace_equal"], reason)
        if reason := self._lacks("values"):
            self._scorecard.skip([*VALUE_CHECKS, *equalities], reason)
        metrics.update(trial.metrics, n=metrics.get("n"), neq_host_model=None)
        kinds = [
            "max_err",
            "mean_err",
            *Closeness._fields,
            *["ms", "ms_device"] * self._options.timed,
            *Footprint._fields * (not self._lacks("footprint")),
        ]
        metrics.update({f"{kind}_{path}": None for kind in kinds for path in ("kernel", *trial.baselines)})

    def _run_checks(self, checks: CommonChecks) -> None:
        expected = checks.first_call()
        if expected is None:
            return
        checks.warm_calls(self._options.loop)
        if not all(tensor.is_allocated() for tensor in self._inputs.device):
            return
        self._count("kernel", self._trial.kernel, self._inputs.device)
        ran = {
            name: baseline
            for name, baseline in self._trial.baselines.items()
            if self._run_baseline(name, baseline, expected, checks)
        }
        del expected  # with its bound, the largest thing in memory; the second set's comes next
        if not self._lacks("values"):
            checks.second_input()
        self._own_checks(Outcome(self._inputs.device, checks.outputs, self._inputs.values, self._scorecard.metrics))
        if not self._lacks("trace"):
            checks.trace(self._options.loop)
        if checks.wrong_result:
            self._run_op_by_op()
        checks.free_second_inputs()
        if self._options.timed:
            self._profile(ran)  # first, since the long traces of the timing overfill the profiler's buffer
            self._time(ran)

    def _run_op_by_op(self) -> None:
        """Adds to a check of values that failed which op it was."""
        for check, inputs in (("bound", self._inputs), ("second_input", self._second)):
            if self._scorecard.has_failed(check) and all(tensor.is_allocated() for tensor in inputs.device):
                self._scorecard.start("op by op")
                inputs.fill(self._device, inputs)
                with checking() as tally:
                    self._device.call(self._trial.kernel, inputs.device)
                self._scorecard.add_to_reason(check, f"run again op by op, {tally}")
                return

    def _count(self, path: str, function: Callable[..., Any], inputs: list[Any]) -> None:
        if not self._lacks("footprint"):
            self._scorecard.start(f"footprint of {path}")
            counted = footprint(self._device.handle, function, *inputs)
            self._scorecard.metrics.update({f"{kind}_{path}": count for kind, count in counted._asdict().items()})

    def _run_baseline(self, name: str, baseline: Baseline, expected: ExpectedResults, checks: CommonChecks) -> bool:
        """Returns whether it ran. A baseline that cannot is no fault of the kernel's: it may be why there is one."""
        inputs = self._inputs.host if baseline.host else self._inputs.device
        reason = self._lacks(*baseline.needs)
        if not reason:
            self._scorecard.start(f"baseline {name}")
            try:
                outputs = (
                    as_tensors(baseline.run(*inputs)) if baseline.host else self._device.call(baseline.run, inputs)
                )
            except RuntimeError as error:
                reason = f"it raised {describe(error)}"
            self._device.synchronize()  # raises in turn if the device is what failed
        if reason:
            self._scorecard.skip([f"{name}_equal" if baseline.must_equal else f"baseline_{name}"], reason)
            return False
        # A baseline on the host may give the whole result in one piece.
        mesh, shards = self._device.mesh, self._trial.shards_of(len(outputs))
        whole = all(tensors.chips_of(output) == 1 for output in outputs)
        shapes = [mesh.whole_shape(o.shape, None if whole else shard) for o, shard in zip(outputs, shards, strict=True)]
        if problem := expected.shape_problem(shapes):
            raise ValueError(f"the baseline {name} does not do the kernel's job: {problem}")
        if not self._lacks("values"):
            theirs = split(read_all(outputs), checks.parts) if whole else read_all(outputs)
            self._scorecard.metrics.update(error_metrics(name, expected.split(checks.parts).compare(theirs)))
            self._scorecard.metrics.update(closeness_metrics(name, theirs, expected, outputs, checks.parts))
            for position, part in enumerate(checks.parts if baseline.must_equal else ()):
                comparison = compare(checks.results[position], theirs[position])
                problem = None if comparison else f"the kernel differs from it: {part.label}{comparison}"
                self._scorecard.judge(f"{name}_equal", problem)
            self._inputs.fill(self._device, self._inputs)  # the baseline is not held to leaving them alone
        outputs.clear()
        self._count(name, baseline.run, inputs)
        return True

    def _own_checks(self, outcome: Outcome) -> None:
        for name, check in self._trial.checks.items():
            if reason := self._lacks(*check.needs):
                self._scorecard.skip([name], reason)
                continue
            self._scorecard.start(f"check {name}")
            try:
                answer = check.run(outcome)
            except NotModelledError as error:  # `needs` can name a call, but not the way in which it is made
                self._scorecard.skip([name], str(error))
                continue
            self._device.synchronize()
            self._scorecard.judge(name, _problem(answer))
        for name, value in outcome.row.items():
            if name.endswith("_equal") and isinstance(value, (bool, np.bool_)) and not value:
                self._scorecard.judge(name, "the probe set it to false")  # as the gate would read it

    def _time(self, baselines: dict[str, Baseline]) -> None:
        if reason := self._lacks("time", "trace") or (
            "a wrong kernel is not timed" if self._scorecard.failed else None
        ):
            self._scorecard.skip(["time"], reason)
            return
        self._scorecard.start("timing kernel")
        self._record(
            "kernel", timing.by_trace(self._device, self._trial.kernel, self._inputs.device, self._trial.warmup)
        )
        for name, baseline in baselines.items():
            self._scorecard.start(f"timing {name}")
            if baseline.host:
                self._record(name, timing.by_wall_clock(self._device, baseline.run, self._inputs.host))
                continue
            try:
                self._record(name, timing.by_trace(self._device, baseline.run, self._inputs.device, self._trial.warmup))
            except NotTraceable as error:
                self._scorecard.skip([f"time_{name}"], f"it cannot be captured in a trace: {error}")

    def _profile(self, baselines: dict[str, Baseline]) -> None:
        if reason := self._options.why_no_profiler or (
            "a wrong kernel is not timed" if self._scorecard.failed else None
        ):
            self._scorecard.skip(["device_time"], reason)
            return
        paths = {"kernel": self._trial.kernel} | {name: each.run for name, each in baselines.items() if not each.host}
        for path, function in paths.items():
            self._scorecard.start(f"profiling {path}")
            try:
                calls = profiler.measure(self._device, function, self._inputs.device)
            except profiler.NotProfiled as error:
                self._scorecard.skip(["device_time" if path == "kernel" else f"device_time_{path}"], str(error))
                continue
            self._record(f"device_{path}", [sum(each.ms for each in call) for call in calls])
            # Among the samples, which the gate does not judge: to replace an op is no regression.
            for op in dict.fromkeys(each.op for call in calls for each in call):
                times = [sum(each.ms for each in call if each.op == op) for call in calls]
                self._scorecard.samples[f"ms_device_{path}:{op}"] = times

    def _record(self, path: str, samples: list[float]) -> None:
        self._scorecard.metrics[f"ms_{path}"] = min(samples)
        self._scorecard.samples[f"ms_{path}"] = samples


def _problem(answer: Any) -> str | None:
    """What a probe's own check found. Anything unclear, such as a forgotten `return`, is no pass."""
    if isinstance(answer, (Comparison, str)):
        return None if isinstance(answer, Comparison) and answer.ok else str(answer)
    truth = answer.item() if getattr(answer, "shape", None) == () else answer
    return None if truth is True else f"the check returned {answer!r}"
