"""The order of a drill: consent, a healthy run, then each kernel with another healthy run straight after it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from devrun import targets, terminal
from devrun.drill.exercises import EXERCISES, Exercise
from devrun.drill.judge import Drill, DrillRun, Judged, judge
from devrun.drill.runner import Runner
from devrun.errors import UserError, did_you_mean
from devrun.protocol.cards import asked_for
from devrun.results.folder import new_run_path
from devrun.results.record import Verdict
from devrun.settings import Settings
from devrun.targets.card import devices

DEFAULT_STALL_S = 5
_NO_KERNELS = {"emu": "emu runs no kernels", "dry": "dry runs no kernels"}
_CARD_ONLY = ("card locks", "the reset and the health check after it", "tt-triage")


def choose(names: Sequence[str]) -> list[Exercise]:
    wanted = dict.fromkeys(name.lower().removesuffix(".cpp").replace("-", "_") for name in names)
    for name in wanted:
        if name not in EXERCISES:
            raise UserError(f"the drill has no kernel '{name}'; {did_you_mean(name, EXERCISES)}")
    return [EXERCISES[name] for name in wanted or EXERCISES]


def run_drill(exercises: Sequence[Exercise], settings: Settings, options: Sequence[str], *, agreed: bool) -> Drill:
    """`options` are flags to hand on to each devrun."""
    target = targets.resolve(settings.target)
    if target == "emu" and settings.target == "auto":
        target = "sim"
    if target in _NO_KERNELS:
        why = f"{_NO_KERNELS[target]}; use --target sim"
        return Drill(target, [Judged(exercise, why_not=why) for exercise in exercises], ())
    if settings.stall == 0:
        raise UserError("with --stall 0 no hang would be found; give the drill a time, such as --stall 5")
    if target == "card":
        _get_consent(len(exercises), settings, agreed=agreed)
    log_dir = settings.log_dir / "drills" / new_run_path(settings.log_dir).name
    runner = Runner(log_dir, [*options, f"--target={target}"])
    kernels = _exercise_all(exercises, runner, settings.stall or DEFAULT_STALL_S, targets.default_stall_s(target))
    unseen = () if any(kernel.dispatch_timed_out for kernel in kernels) else ("the dispatch timeout",)
    untraced = [f"naming {kernel.exercise.kernel.name}" for kernel in kernels if kernel.is_untraced]
    return Drill(target, kernels, [*(() if target == "card" else (*_CARD_ONLY, *unseen)), *untraced])


def _exercise_all(
    exercises: Sequence[Exercise], runner: Runner, stall_s: float, healthy_stall_s: float
) -> list[Judged]:
    def healthy_run() -> DrillRun:
        return runner.run("devrun.probe.health", stall_s=healthy_stall_s)

    terminal.say("drill: first, a healthy run")
    last = healthy_run()
    if cards := last.record.cards:
        # With --device any, the run that proves recovery could otherwise land on another card.
        runner.options.append(f"--device={','.join(card.address for card in cards)}")
    judged = []
    for number, exercise in enumerate(exercises, 1):
        if last.record.verdict != Verdict.PASS:
            why = f"the healthy run before it did not pass ({last.record.reason}); see {last.folder}"
            judged.append(Judged(exercise, why_not=why))
            continue
        terminal.say(f"drill: kernel {number} of {len(exercises)}, {exercise.name}, then a healthy run")
        wreck = runner.run("devrun.drill.launch", exercise.name, stall_s=stall_s)
        if wreck.record.verdict == Verdict.UNAVAILABLE:
            judged.append(Judged(exercise, folder=wreck.folder, why_not=wreck.record.reason))
            continue
        last = healthy_run()
        judged.append(judge(exercise, wreck, last))
    return judged


def _get_consent(count: int, settings: Settings, *, agreed: bool) -> None:
    cards = devices.names(asked_for(settings, devices.visible(devices.discover(), os.environ)))
    which = f"one of {cards}" if devices.means_any(settings.device) else cards
    terminal.say(
        f"the drill will hang a kernel on purpose and then reset {which}, "
        f"with any board cabled to it, {'once' if count == 1 else f'{count} times'}; a reset can take minutes"
    )
    if agreed:
        return
    if not sys.stdin.isatty():
        raise UserError("there is no terminal to ask on, so nothing was done; give --yes to agree")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("not agreed, so nothing was done")
