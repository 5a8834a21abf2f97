"""A drill's result, as text and as JSON."""

from __future__ import annotations

from typing import Any

from devrun import terminal
from devrun.drill.judge import Drill, Judged, Result
from devrun.targets import NOT_HARDWARE


def as_json(drill: Drill) -> dict[str, Any]:
    kernels = [
        {
            "name": kernel.exercise.name,
            "result": kernel.result.value,
            "reason": kernel.why_not,
            "run": kernel.folder,
            "checks": {
                each.name: {"ok": each.ok, "expected": each.expected, "found": each.found} for each in kernel.checks
            },
        }
        for kernel in drill.kernels
    ]
    return {
        "result": drill.result.value,
        "target": drill.target,
        "kernels": kernels,
        "not_exercised": list(drill.out_of_reach),
    }


def as_text(drill: Drill) -> str:
    width = max(len(kernel.exercise.name) for kernel in drill.kernels)
    lines = [f"{kernel.exercise.name:<{width}}  {_outcome(kernel)}" for kernel in drill.kernels]
    if drill.out_of_reach:
        lines.append(f"not exercised on {drill.target}: {', '.join(drill.out_of_reach)}")
    passed = sum(kernel.result is Result.PASS for kernel in drill.kernels)
    where = f"{NOT_HARDWARE[drill.target]}; nothing ran on hardware" if drill.target in NOT_HARDWARE else "the card"
    result = drill.result.value.replace("_", " ")
    lines.append(f"{result}: {passed} of {len(drill.kernels)} kernels handled correctly on {where}")
    return terminal.plain("\n".join(lines))


def _outcome(kernel: Judged) -> str:
    truth = kernel.exercise
    if kernel.result is Result.NOT_EXERCISED:
        return f"not exercised: {kernel.why_not}"
    if kernel.result is Result.PASS:
        place = f"core {truth.core}  {truth.risc:<6}  {truth.waypoint or 'returned'}"
        return f"pass  {truth.verdict:<5}  {'the guilty kernel cannot be named here' if kernel.is_untraced else place}"
    wrong = [
        f"    {check.name.replace('_', ' ')}: expected {check.expected or 'none'}, found {check.found or 'none'}"
        for check in kernel.checks
        if not check.ok
    ]
    return "\n".join([f"FAIL  see {kernel.folder}", *wrong])
