"""The row of one case, filled in as its checks are made."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from devrun.probe.cases import plain
from devrun.wire import events, rows
from devrun.wire.rows import CheckStatus, Row, Status

_MAX_TEXT = 4000


class Scorecard:
    def __init__(self, identity: Row, parameters: Row) -> None:
        self._identity = identity
        self.metrics: Row = dict(parameters)
        self.samples: dict[str, list[float]] = {}
        self.artifacts: dict[str, str] = {}
        self.step = ""
        self._checks: dict[str, dict[str, str]] = {}
        self._ending: tuple[Status, str] | None = None

    def start(self, step: str) -> None:
        self.step = step
        events.send(events.StepStarted(step))

    def skip(self, checks: Iterable[str], reason: str) -> None:
        """Does not undo a judgement."""
        for check in checks:
            if self.skipped(check):
                self._checks[check] = {"status": CheckStatus.SKIPPED.value, "reason": reason[:_MAX_TEXT]}

    def judge(self, check: str, problem: str | None) -> None:
        """A check may be judged many times. Its first failure stands."""
        if self._status(check) is not CheckStatus.FAIL:
            failure = {"status": CheckStatus.FAIL.value, "reason": (problem or "")[:_MAX_TEXT]}
            self._checks[check] = {"status": CheckStatus.PASS.value} if problem is None else failure

    def add_to_reason(self, check: str, text: str) -> None:
        self._checks[check]["reason"] += f"\n{text[:_MAX_TEXT]}"

    def has_failed(self, check: str) -> bool:
        return self._status(check) is CheckStatus.FAIL

    def end(self, status: Status, error: str) -> None:
        """The case did not run to its end."""
        self._ending = status, error[:_MAX_TEXT]

    def _status(self, check: str) -> CheckStatus:
        return CheckStatus(self._checks.get(check, {}).get("status", CheckStatus.SKIPPED))

    def skipped(self, check: str) -> bool:
        return self._status(check) is CheckStatus.SKIPPED

    @property
    def failed(self) -> bool:
        return any(map(self.has_failed, self._checks))

    def row(self) -> Row:
        status, error = self._ending or (Status.FAIL if self.failed else Status.PASS, None)
        truth = {CheckStatus.PASS: True, CheckStatus.FAIL: False, CheckStatus.SKIPPED: None}
        equalities = {check: truth[self._status(check)] for check in self._checks if check.endswith("_equal")}
        optional: dict[str, Any] = {"error": error, "samples": self.samples, "artifacts": self.artifacts}
        row = {
            **self._identity,
            "status": status.value,
            **{key: value for key, value in self.metrics.items() if key not in rows.BOOKKEEPING_KEYS},
            **equalities,
            "checks": self._checks,
            **{key: value for key, value in optional.items() if value},
        }
        # What the supervisor gets and what is printed are then the same: plain types, and null for NaN.
        return json.loads(rows.dumps(json.loads(json.dumps(row, default=plain))))
