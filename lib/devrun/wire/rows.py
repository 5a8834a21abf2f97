"""A row: one flat JSON object for each case, holding its parameters, its metrics and the keys named here."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any

Row = dict[str, Any]

_STATUS_SPELLINGS = ("status", "Status", "STATUS")
BOOKKEEPING_KEYS = frozenset(
    {
        "probe",  # the probe's name
        "case",  # the case's name, unique within the probe
        "target",  # card, sim, dry or emu
        *_STATUS_SPELLINGS,  # a Status
        "checks",  # {check: {"status": a CheckStatus, "reason": why it failed or was skipped}}
        "seed",  # the seed of the inputs
        "watcher",  # whether the watcher was on
        "board",  # the card type, such as n150; null without a card or --board
        "target_variant",  # only on the user's simulator, and on dry with a real compiler
        "samples",  # {ms_* metric: every time taken, in ms per call}
        "error",  # why a case has no result: the exception, or the supervisor's reason
        "artifacts",  # {"error_map" | "tensors": path}, relative to the run folder if there is one
        "not_finite",  # {key: "NaN", "Infinity" or "-Infinity"}: what was printed where the row has null
        "ignored",  # keys that would fail the row, and that the project's rules left out when it was printed
    }
)
"""Keys that are neither parameters nor metrics."""
STATUS_KEYS = (*_STATUS_SPELLINGS, "checks", "not_finite", "ignored")
"""With the flags, all that `status_of` looks at."""
FLAG_SUFFIX = "_equal"
CORRELATION_KEYS = ("pcc", "pcc_kernel")
"""Of a test's comparisons, and of a probe's kernel with its model."""
BOUND_KEY = "bound_kernel"
"""The error that was allowed where `max_err_kernel` lies."""
ERROR_PREFIXES = ("max_err_", "mean_err_", "neq_")

NO_ADDRESS = " at 0x..."
"""In a test's name, where its node id has the address of an object."""
NOT_MODELLED = "devrun's emulation does not model"
"""In an `error` that says nothing against the probe: real ttnn has to judge it."""


class Status(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    """A check failed."""
    ERROR = "error"
    """The case raised an exception."""
    NOT_RUN = "not_run"
    SKIPPED = "skipped"
    """It chose not to run, as a test can. That is neither a pass nor a failure."""
    # The supervisor writes the rest, for the case that was running when the command ended.
    HANG = "hang"
    FAULT = "fault"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"

    @property
    def is_failure(self) -> bool:
        return self not in (Status.PASS, Status.SKIPPED)


STATUS_WORDS = {
    **{status.value: status for status in Status},
    **dict.fromkeys(("passed", "ok", "success"), Status.PASS),
    **dict.fromkeys(("failed", "failure"), Status.FAIL),
    "skip": Status.SKIPPED,
}
"""How scripts spell them, in lower case. Any other word fails its row."""


class CheckStatus(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    SKIPPED = "skipped"


def status_of(row: Row, ignore: Sequence[str] = ()) -> Status:
    """The one rule. A row that calls itself a pass, or says nothing, fails by a failed check or a failing key."""
    said = stated_status(row)
    status = Status.PASS if said is None else STATUS_WORDS.get(said, Status.FAIL)
    return Status.FAIL if not status.is_failure and (failed_checks(row) or failing_keys(row, ignore)) else status


def has_a_meaning(key: str) -> bool:
    """Whether a parameter of this name would be taken for a metric, a flag or a part of every row."""
    lower = key.lower()
    is_metric = lower.startswith(("ms_", *ERROR_PREFIXES)) or lower.endswith(FLAG_SUFFIX) or lower in CORRELATION_KEYS
    return is_metric or key in BOOKKEEPING_KEYS


def stated_status(row: Row) -> str | None:
    said = next((row[key] for key in _STATUS_SPELLINGS if row.get(key) is not None), None)
    return None if said is None else str(getattr(said, "value", said)).strip().lower()


def failing_keys(row: Row, ignore: Sequence[str] = ()) -> dict[str, str]:
    """Flags that are false and errors that are not finite, each with what is wrong. `ignore` holds globs."""
    found = {key: "is false" for key, value in row.items() if value is False and key.lower().endswith(FLAG_SUFFIX)}
    found |= {key: f"is {text}" for key, text in not_finite(row).items() if key.lower().startswith(ERROR_PREFIXES)}
    ignored = row["ignored"] if isinstance(row.get("ignored"), list) else ()
    return {
        key: fault
        for key, fault in found.items()
        if key not in ignored and not any(fnmatchcase(key.lower(), glob.lower()) for glob in ignore)
    }


def not_finite(row: Row) -> dict[str, str]:
    return row["not_finite"] if isinstance(row.get("not_finite"), dict) else {}


def with_ignored_keys(row: Row, ignore: Sequence[str]) -> Row:
    """The row as it is stored: its status then no longer depends on the rules of whoever reads it."""
    ignored = sorted(failing_keys(row).keys() - failing_keys(row, ignore).keys())
    return {**row, "ignored": ignored} if ignored else row


def checks_with(status: CheckStatus, row: Row) -> dict[str, str]:
    """Each check that has this status, with its reason."""
    checks = row["checks"] if isinstance(row.get("checks"), dict) else {}
    return {
        name: str(check.get("reason") or "no reason given")
        for name, check in checks.items()
        if isinstance(check, dict) and check.get("status") == status
    }


def failed_checks(row: Row) -> dict[str, str]:
    return checks_with(CheckStatus.FAIL, row)


def reason_of(row: Row, ignore: Sequence[str] = ()) -> str:
    """Why a row is not a pass. It may have many lines, or none."""
    checks = [f"{name}: {reason}" for name, reason in failed_checks(row).items()]
    keys = [f"{key} {fault}" for key, fault in failing_keys(row, ignore).items()]
    said = stated_status(row)
    unknown = [] if said is None or said in STATUS_WORDS else [f"its status is '{said}'"]
    return str(row.get("error") or "\n".join(checks or keys or unknown))


def dumps(value: Any, indent: int | None = None) -> str:
    """Strict JSON, with dataclasses as objects. NaN and the infinities, which JSON cannot hold, become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return _finite(vars(value))
    return value
