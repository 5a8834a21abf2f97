"""The rungs for each target, and the climb."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from devrun import targets, terminal
from devrun.errors import UserError, did_you_mean
from devrun.protocol.run import execute_repeatedly
from devrun.results.folder import run_path
from devrun.results.record import Run, Verdict
from devrun.settings import Settings
from devrun.wire.rows import NOT_MODELLED, reason_of, status_of

NOT_RUN = "not_run"
NOT_GATED = "not_gated"
NOT_EXERCISED = "not_exercised"


class Rung(NamedTuple):
    name: str
    target: str
    flags: tuple[str, ...] = ()
    watched: bool = False
    gated: bool = False


_RUNGS = {
    "card": (
        Rung("small, with the watcher", "card", ("--small",), watched=True),
        Rung("full size", "card", ("--no-time",)),
        Rung("timing", "card", gated=True),
    ),
    "emu": (Rung("small", "emu", ("--small",)), Rung("full size", "emu", ("--no-time",), gated=True)),
    "dry": (Rung("full size", "dry", ("--no-time",), gated=True),),
    "sim": (Rung("small, with the watcher", "sim", ("--small",), watched=True, gated=True),),
}


class Step(NamedTuple):
    name: str
    target: str
    verdict: str
    """A run's or the gate's verdict, NOT_RUN, NOT_GATED or NOT_EXERCISED."""
    exit_code: int = 0
    folder: str | None = None
    detail: str = ""


class Climb(NamedTuple):
    steps: list[Step]

    @property
    def exit_code(self) -> int:
        return next((step.exit_code for step in self.steps if step.exit_code), 0)

    @property
    def on_hardware(self) -> bool:
        return any(step.target == "card" and step.verdict not in (NOT_RUN, Verdict.UNAVAILABLE) for step in self.steps)

    def to_json(self) -> dict[str, Any]:
        verdict = next((step.verdict for step in self.steps if step.exit_code), Verdict.PASS.value)
        return {"verdict": verdict, "on_hardware": self.on_hardware, "steps": [step._asdict() for step in self.steps]}


def climb(probe: Path, arguments: Sequence[str], settings: Settings, baseline: Path | None) -> Climb:
    if not probe.is_file():
        others = [str(path) for folder in {probe.parent, Path("probes")} for path in sorted(folder.glob("*.py"))]
        raise UserError(f"{probe}: no such file" + (f"; {did_you_mean(str(probe), others)}" if others else ""))
    if baseline and not baseline.exists():
        raise UserError(f"--baseline: {baseline} does not exist")
    target = targets.resolve(settings.target)
    without_card = settings.target == "auto" and target != "card"
    first = ["sim"] if settings.target == "auto" and settings.simulator else []
    rungs = [rung for name in (("emu", "dry", "sim") if without_card else (*first, target)) for rung in _RUNGS[name]]
    result = Climb([])
    for number, rung in enumerate(rungs, 1):
        if result.exit_code or any(
            step.verdict == NOT_EXERCISED and step.target == rung.target for step in result.steps
        ):
            result.steps.append(Step(rung.name, rung.target, NOT_RUN))
        else:
            terminal.say(f"step {number} of {len(rungs) + 1}: {rung.name}, on {rung.target}")
            result.steps.append(_run(rung, [str(probe), *arguments], settings, real_ttnn_follows=without_card))
    measured = [step for step, rung in zip(result.steps, rungs, strict=True) if rung.gated]
    if result.exit_code:
        result.steps.extend(Step("gate", step.target, NOT_RUN) for step in measured)
    else:
        result.steps.extend(_gate(measured, baseline, settings.log_dir / "baselines" / probe.stem))
    return result


def _run(rung: Rung, probe: Sequence[str], settings: Settings, real_ttnn_follows: bool) -> Step:
    command = ["python", *probe, *rung.flags]
    if not rung.watched and "TT_METAL_WATCHER" in os.environ:
        command = ["env", "-u", "TT_METAL_WATCHER", *command]
    watcher = (settings.watcher or 1) if rung.watched else 0
    run = execute_repeatedly(command, settings._replace(target=rung.target, watcher=watcher))
    folder = str(run_path(settings.log_dir, run.id))
    if real_ttnn_follows and rung.target == "emu" and _is_beyond_the_emulation(run, Path(folder)):
        return Step(rung.name, rung.target, NOT_EXERCISED, 0, folder, "the emulation lacks a call that the probe makes")
    detail = "" if run.verdict == Verdict.PASS else run.reason
    return Step(rung.name, rung.target, run.verdict.value, run.exit_code or 0, folder, detail)


def _is_beyond_the_emulation(run: Run, folder: Path) -> bool:
    """Whether that alone went wrong, as with any C++ kernel. One wrong value beside it still ends the climb."""
    from devrun.results.rows import read_rows

    if run.verdict != Verdict.FAIL:
        return False
    errors = [reason_of(row) for row in read_rows(folder).rows if status_of(row).is_failure]
    causes = errors or run.findings[:1]  # a probe that fails as it is imported has no rows
    return bool(causes) and all(NOT_MODELLED in str(cause) for cause in causes)


def _gate(measured: Sequence[Step], named: Path | None, own: Path) -> Iterator[Step]:
    """A good climb joins the probe's own baseline. One that the user named is only read."""
    from devrun.gate.cases import case_of
    from devrun.gate.findings import GateVerdict
    from devrun.gate.judge import judge
    from devrun.gate.rules import project_rules
    from devrun.report import gate as report
    from devrun.results import history
    from devrun.results.rows import read_rows

    rules = project_rules()
    for step in measured:
        if step.verdict != Verdict.PASS or not step.folder:
            yield Step("gate", step.target, NOT_RUN)
            continue
        night, baseline = read_rows(Path(step.folder)), named or own / step.target
        if not night.rows:
            yield Step("gate", step.target, NOT_GATED, 2 if named else 0, detail="the probe printed no rows")
            continue
        # Cases come and go at the desk, and a nightly history holds other probes too.
        present = {case_of(row, night.origin, rules).name for row in night.rows}
        judged = judge(night, history.load_baseline(baseline, night), rules, only=lambda _, case: case in present)  # noqa: B023
        verdict, detail = judged.verdict, report.render(judged, step.folder, baseline, narrowed=True)
        if verdict is GateVerdict.REGRESSED:
            yield Step("gate", step.target, verdict.value, 1, step.folder, detail)
            continue
        if not named:
            history.record_night(baseline, night)
        if verdict is GateVerdict.SUSPECT:  # it is recorded, so the next climb settles it
            yield Step("gate", step.target, verdict.value, verdict.exit_status, step.folder, detail)
        elif verdict is GateVerdict.PASS:
            yield Step("gate", step.target, verdict.value, 0, step.folder, report.headline(judged))
        elif named:
            yield Step("gate", step.target, verdict.value, 2, step.folder, detail)
        else:
            yield Step("gate", step.target, NOT_GATED, 0, step.folder, f"no history yet; recorded in {baseline}")
