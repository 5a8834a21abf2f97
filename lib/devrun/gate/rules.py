"""Which keys of a row are metrics, and how much worse each may get."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from devrun import settings
from devrun.errors import UserError, did_you_mean
from devrun.wire.rows import BOOKKEEPING_KEYS, BOUND_KEY, CORRELATION_KEYS, FLAG_SUFFIX
from devrun.wire.simulator import CYCLES_METRIC


class Role(str, Enum):
    """What a key of a row is."""

    TIME = "time"
    """Positive and noisy, better when lower."""
    RATE = "rate"
    """Positive and noisy, better when higher."""
    ERROR = "error"
    """Zero or more, repeatable at one seed, better when lower."""
    BIAS = "bias"
    """An error with a sign. Its size counts."""
    CORRELATION = "correlation"
    """At most 1. What it lacks of that counts, whatever the seed."""
    FLAG = "flag"
    """Must not be false."""
    PARAMETER = "parameter"
    OTHER = "other"


SPEEDS = (Role.TIME, Role.RATE)
NUMBERS = (*SPEEDS, Role.ERROR, Role.BIAS, Role.CORRELATION)
PERCENTAGES = ("threshold", "error_tolerance")


class Rules(NamedTuple):
    threshold: float = 5
    """The smallest slowdown that counts, in percent."""
    error_tolerance: float = 10
    """How much an error may grow, in percent."""
    times: tuple[str, ...] = ()
    """Like `rates`, `errors` and `ignore`: globs, which win over the built-in names."""
    rates: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def role(self, key: str) -> Role:
        for role, globs in (
            (Role.OTHER, self.ignore if key not in BOOKKEEPING_KEYS else ("*",)),
            (Role.TIME, self.times),
            (Role.RATE, self.rates),
            (Role.ERROR, self.errors),
            (Role.FLAG, (f"*{FLAG_SUFFIX}",)),
            (Role.TIME, ("ms_*",)),
            (Role.BIAS, ("mean_err_*",)),
            (Role.CORRELATION, CORRELATION_KEYS),
            # They restate the errors, and one result near zero decides the first.
            (Role.OTHER, ("max_ulp_*", "pcc_*", BOUND_KEY)),
            (Role.ERROR, ("max_err_*", "neq_*", "device_ops_*", "peak_l1_*", "bytes_moved_*", CYCLES_METRIC)),
        ):
            if any(fnmatchcase(key.lower(), glob.lower()) for glob in globs):
                return role
        return Role.PARAMETER

    def changed_by(self, table: Mapping[str, Any], source: str) -> Rules:
        """These rules with the settings in `table`. Globs are added, numbers replace."""
        changes: dict[str, Any] = {}
        for written, value in table.items():
            key = written.lower().replace("-", "_")
            if key not in self._fields:
                raise UserError(f"{source} has no key '{written}'; {did_you_mean(key, self._fields)}")
            if key in PERCENTAGES:
                changes[key] = _percentage(value, f"{source}: {written}")
                continue
            globs = [value] if isinstance(value, str) else value
            if not (isinstance(globs, list) and all(isinstance(glob, str) for glob in globs)):
                raise UserError(f'{source}: {written} must be a list of names, such as ["cycles_*"]')
            changes[key] = (*getattr(self, key), *globs)
        return self._replace(**changes)


def project_rules() -> Rules:
    """The rules of `[tool.devrun.gate]` in the nearest pyproject.toml."""
    path, table = settings.project_table("gate")
    return Rules().changed_by(table, f"{path}: [tool.devrun.gate]")


def _percentage(value: object, source: str) -> float:
    try:
        number = float(str(value).strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise UserError(f"{source}: '{value}' is not a percentage; write 5 for 5%")
    return number
