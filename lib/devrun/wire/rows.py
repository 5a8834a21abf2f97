"""A row: one flat JSON object for each case, holding its parameters, its metrics and the keys named here."""

from __future__ import annotations

import json
import math
from enum import Enum
from typing import Any

Row = dict[str, Any]

BOOKKEEPING_KEYS = frozenset(
    {
        "probe",  # the probe's name
        "case",  # the case's name, unique within the probe
        "target",  # card, sim, dry or emu
        "status",  # a Status
        "checks",  # {check: {"status": a CheckStatus, "reason": why it failed or was skipped}}
        "seed",  # the seed of the inputs
        "watcher",  # whether the watcher was on
        "board",  # the card type, such as n150; null without a card
        "samples",  # {ms_* metric: every time taken, in ms per call}
        "error",  # why a case has no result: the exception, or the supervisor's reason
        "artifacts",  # {"error_map" | "tensors": path}, relative to the run folder if there is one
    }
)
"""Keys that are neither parameters nor metrics."""

NOT_MODELLED = "devrun's emulation does not model"
"""In an `error` that says nothing against the probe: real ttnn has to judge it."""


class Status(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    """A check failed."""
    ERROR = "error"
    """The case raised an exception."""
    NOT_RUN = "not_run"
    # The supervisor writes the rest, for the case that was running when the command ended.
    HANG = "hang"
    FAULT = "fault"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"


class CheckStatus(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    SKIPPED = "skipped"


def dumps(value: Any, indent: int | None = None) -> str:
    """Strict JSON. NaN and the infinities, which JSON cannot hold, become null: not measured."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return value
