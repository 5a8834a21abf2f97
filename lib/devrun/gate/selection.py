"""Picking probes, cases and metrics by name or glob. A pattern that picks nothing is a mistake, not an empty pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase

from devrun.errors import UserError, did_you_mean
from devrun.gate.findings import Judgement


class GlobScope:
    """A scope for `judge` that remembers what it was asked about."""

    def __init__(self, probes: Sequence[str], cases: Sequence[str]) -> None:
        self._probes, self._cases = probes, cases
        self._seen_probes: set[str] = set()
        self._seen_cases: set[str] = set()

    def __call__(self, probe: str | None, case: str) -> bool:
        self._seen_probes.add(probe or "")
        if not _matches(probe or "", self._probes):
            return False
        self._seen_cases.add(case)
        return _matches(case, self._cases)

    def check_used(self) -> None:
        _check_used("probe", self._probes, self._seen_probes - {""})
        _check_used("case", self._cases, self._seen_cases)


def metrics(patterns: Sequence[str], judgement: Judgement) -> Callable[[str], bool] | None:
    if not patterns:
        return None
    names = {series.metric for series in judgement.series} | {finding.metric or "" for finding in judgement.findings}
    if not any(finding.kind.is_failure for finding in judgement.findings):
        _check_used("metric", patterns, names - {""})
    return lambda name: _matches(name, patterns)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    # Equality too, since names such as `in=[8,32]` do not match themselves as globs.
    return not patterns or any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _check_used(what: str, patterns: Sequence[str], names: Collection[str]) -> None:
    for pattern in patterns:
        if not any(_matches(name, [pattern]) for name in names):
            hint = did_you_mean(pattern, sorted(names)) if names else f"the rows name no {what}"
            raise UserError(f"no {what} matches '{pattern}'; {hint[:300]}")
