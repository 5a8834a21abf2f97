"""What the gate says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from devrun.gate.cases import Case
from devrun.gate.rules import Role
from devrun.results.accepted import Acceptance
from devrun.results.origin import Origin

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

HOW_TO_SETTLE = (
    "slow nights often pass by themselves in this history. To settle a suspect, wait for a second night,"
    " or take a second measurement: record this run with --record, then gate a new one"
)


class GateVerdict(str, Enum):
    PASS = "pass"
    REGRESSED = "regressed"
    NO_BASELINE = "no_baseline"
    SUSPECT = "suspect"

    @property
    def exit_status(self) -> int:
        return {"pass": 0, "regressed": 1, "no_baseline": 2, "suspect": 3}[self.value]


class GateKind(str, Enum):
    """In order of importance."""

    FAILED = "failed"
    """The case's status is not `pass`, or a `*_equal` is false."""
    BAD_RUN = "bad_run"
    """The run as a whole did not pass, has no rows, or lost some."""
    INVALID = "invalid"
    """A metric is not a value that it can have."""
    MISSING_CASE = "missing_case"
    SKIPPED = "skipped"
    """The case ran in the baseline, and chose not to tonight."""
    MISSING_METRIC = "missing_metric"
    CHANGED = "changed"
    """The case kept its name, and its parameters changed."""
    LESS_ACCURATE = "less_accurate"
    SLOWER = "slower"
    DRIFT = "drift"
    """Slower over the last nights together, though tonight alone is within the noise."""
    IMPROVED = "improved"
    """Listed apart from the findings."""

    @property
    def is_failure(self) -> bool:
        """Whether it is wrong in itself, whatever the history. Such a finding cannot be accepted."""
        return self in (GateKind.FAILED, GateKind.BAD_RUN, GateKind.INVALID)


class GateFinding(NamedTuple):
    kind: GateKind
    subject: Case | None
    """None for the run as a whole."""
    metric: str | None
    message: str
    params: Mapping[str, Any] = {}
    value: float | None = None
    baseline: float | None = None
    limit: float | None = None
    since: Origin | None = None
    """The first bad night, if that was before tonight."""
    last_good: Origin | None = None

    @property
    def probe(self) -> str | None:
        return self.subject.probe if self.subject else None

    @property
    def case(self) -> str | None:
        return self.subject.name if self.subject else None

    def to_json(self) -> dict[str, Any]:
        return {
            **_case_json(self.subject),
            "metric": self.metric,
            "kind": self.kind.value,
            **{key: getattr(self, key) for key in ("message", "params", "value", "baseline", "limit")},
            "since": self.since.name if self.since else None,
            "last_good": self.last_good.name if self.last_good else None,
            "last_good_commit": self.last_good.commit if self.last_good else None,
        }


class NotGated(NamedTuple):
    subject: Case
    metric: str
    value: float
    reason: str


class Point(NamedTuple):
    night: Origin
    value: float


class MetricSeries(NamedTuple):
    """One metric of one case that has a value tonight."""

    subject: Case
    metric: str
    role: Role
    seed: str | None
    """None for times, which are compared across seeds."""
    value: float
    level: float | None
    """What tonight is compared with. None, like `band`, if it was not gated."""
    band: tuple[float, float] | None
    """Low and high: outside, a single night is a regression or an improvement. For `mean_err_*` these are sizes."""
    accepted: Sequence[Acceptance]
    nights: Sequence[Origin]
    values: NDArray[np.float64]
    """For each of `nights`, of which the last is tonight. NaN where there is none."""

    @property
    def points(self) -> list[Point]:
        """Oldest first, with tonight."""
        return [Point(*pair) for pair in zip(self.nights, self.values.tolist(), strict=True) if pair[1] == pair[1]]


class Judgement(NamedTuple):
    verdict: GateVerdict
    findings: list[GateFinding]
    """What fails the gate, most important first."""
    suspects: list[GateFinding]
    """Times over their limit, in a history where such nights often pass by themselves."""
    improvements: list[GateFinding]
    new_cases: list[Case]
    not_gated: list[NotGated]
    notes: list[str]
    """Too little history, what could not be compared, and how to settle a suspect."""
    damaged: list[str]
    compared: int
    """How many metrics were held against history."""
    series: list[MetricSeries]
    nights: list[Origin]
    """The baseline's nights, then tonight."""

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.value,
            "findings": [finding.to_json() for finding in self.findings],
            "suspects": [suspect.to_json() for suspect in self.suspects],
            "improvements": [finding.to_json() for finding in self.improvements],
            "new_cases": [_case_json(case) for case in self.new_cases],
            "not_gated": [
                {**_case_json(case), "metric": metric, "value": value, "reason": reason}
                for case, metric, value, reason in self.not_gated
            ],
            "notes": self.notes,
            "damaged": self.damaged,
            "compared": self.compared,
            "baseline_nights": len(self.nights) - 1,
        }


def _case_json(case: Case | None) -> dict[str, Any]:
    return (
        {"probe": case.probe, "case": case.name, **case.conditions._asdict()} if case else {"probe": None, "case": None}
    )
