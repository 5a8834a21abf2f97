"""night.json: all that a report needs to know of one night, or of one shard of it.

A suite's folder is a run folder with this file added. Paths here count from that folder, so it can be moved.
"""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

from devrun.results import schema
from devrun.results.accepted import Acceptance
from devrun.results.finding import Finding
from devrun.results.folder import NIGHT
from devrun.results.origin import Origin
from devrun.results.record import CardRecord, Verdict
from devrun.results.signature import Signature
from devrun.wire import rows
from devrun.wire.files import replace_text
from devrun.wire.rows import Row, Status

SCHEMA = 1
ONE_NIGHT_S = 12 * 3600
"""Without --night, runs further apart than this are different nights."""

Cases = dict[str, list[str]]
"""By entry of the suite."""
CaseKey = tuple[str, str]
"""Entry and case."""


class Blame(str, Enum):
    CODE = "code"
    MACHINE = "machine"


class Age(str, Enum):
    NEW = "new"
    LASTING = "lasting"
    FIXED = "fixed"


class Severity(str, Enum):
    RED = "red"
    KNOWN = "known"
    """Covered by a known failure that has not expired."""
    WARNING = "warning"
    """It cost no result, like a lost card whose work moved to the others."""


class ProblemKind(str, Enum):
    # A case's Status.
    FAIL = "fail"
    ERROR = "error"
    NOT_RUN = "not_run"
    HANG = "hang"
    FAULT = "fault"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    # A finding of the gate.
    INVALID = "invalid"
    MISSING_CASE = "missing_case"
    MISSING_METRIC = "missing_metric"
    SKIPPED = "skipped"
    CHANGED = "changed"
    LESS_ACCURATE = "less_accurate"
    SLOWER = "slower"
    DRIFT = "drift"
    # Trouble outside the cases.
    PROBE = "probe"
    SUITE = "suite"
    CARD = "card"
    BASELINE = "baseline"
    RESULTS = "results"
    UNFINISHED = "unfinished"
    UNREADABLE = "unreadable"
    MISSING_SHARD = "missing_shard"
    DUPLICATE_SHARD = "duplicate_shard"
    FOREIGN_SHARD = "foreign_shard"

    @property
    def is_from_gate(self) -> bool:
        return self.is_acceptable or self is ProblemKind.INVALID

    @property
    def is_acceptable(self) -> bool:
        """Whether `devrun gate --accept` can declare it intended."""
        return self in _ACCEPTABLE


SLOWDOWNS = (ProblemKind.SLOWER, ProblemKind.DRIFT)
_GONE = (ProblemKind.MISSING_CASE, ProblemKind.MISSING_METRIC, ProblemKind.SKIPPED)
_ACCEPTABLE = (*SLOWDOWNS, *_GONE, ProblemKind.CHANGED, ProblemKind.LESS_ACCURATE)


@dataclass(frozen=True)
class Shard:
    number: int = 1
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass(frozen=True)
class KnownFailureRule:
    """As the suite file has it."""

    name: str
    reason: str
    expires: datetime.date
    case: str = "*"

    def covers(self, probe: str, case: str) -> bool:
        return probe == self.name and (case == self.case or fnmatchcase(case, self.case))


@dataclass(frozen=True)
class KnownFailure:
    reason: str
    expires: str
    """The last day on which it holds, as YYYY-MM-DD."""
    expired: bool


@dataclass(frozen=True)
class Attempt:
    """One run of a case."""

    run: str
    """Its run folder, which other cases of the probe may share."""
    status: Status
    card: str | None = None
    findings: list[Finding] = field(default_factory=list)
    """Only the case that ended a run has that run's findings."""


@dataclass(frozen=True)
class CaseResult:
    """A probe's case, a command (`case` is then its name again), or a row that a command printed."""

    probe: str
    case: str
    status: Status
    reason: str = ""
    duration_s: float | None = None
    row: Row = field(default_factory=dict)
    attempt: Attempt | None = None
    """None if it was never tried. For a case that was not run, the run that ended before it."""
    with_watcher: Attempt | None = None
    """The second run of a hung case. It names the kernel, and never changes `status`."""
    measured_again: Attempt | None = None
    """The run that the suspect times in `row` come from."""
    known: KnownFailure | None = None
    """Only on a case that failed."""

    @property
    def key(self) -> CaseKey:
        return self.probe, self.case


@dataclass(frozen=True)
class Problem:
    """Something that is wrong tonight, or was last time: a failed case, a finding of the gate, or other trouble."""

    kind: ProblemKind
    message: str
    probe: str | None = None
    """None for the night as a whole."""
    case: str | None = None
    """None for a probe as a whole, such as one that cannot list its cases."""
    metric: str | None = None
    card: str | None = None
    blame: Blame = Blame.CODE
    weight: Severity = Severity.RED
    age: Age = Age.NEW
    since: Origin | None = None
    """The first bad night, if that was before tonight."""
    last_good: Origin | None = None
    run: str | None = None
    signature: Signature | None = None
    """Of a case that failed by the code's doing."""

    def __post_init__(self) -> None:
        if self.kind is ProblemKind.CARD and self.metric:  # where nights stored before `card` have the address
            vars(self).update(card=self.metric, metric=None)

    @property
    def is_red(self) -> bool:
        return self.weight is Severity.RED

    @property
    def case_key(self) -> tuple[str | None, str | None]:
        return self.probe, self.case

    @property
    def metric_key(self) -> tuple[str | None, str | None, str | None]:
        return self.probe, self.case, self.metric

    @property
    def subject(self) -> str:
        return " ".join(dict.fromkeys(filter(None, (*self.metric_key, self.card))))


@dataclass(frozen=True)
class MetricHistory:
    """One metric of one case, for drawing. What JSON could not hold is None."""

    probe: str
    case: str
    metric: str
    role: str
    """A Role of the gate."""
    level: float | None
    """None, like `band`, if it was not gated."""
    band: tuple[float | None, float | None] | None
    points: list[tuple[int, float | None]]
    """An index into `GateRecord.nights`, and the value. The last is tonight's."""
    accepted: list[Acceptance] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.probe, self.case, self.metric


@dataclass(frozen=True)
class Improvement:
    probe: str | None
    case: str | None
    metric: str | None
    message: str


@dataclass(frozen=True)
class UngatedMetric:
    reason: str


@dataclass(frozen=True)
class GateSummary:
    """What the gate said apart from its findings, which are among the night's problems."""

    compared: int = 0
    improvements: list[Improvement] = field(default_factory=list)
    not_gated: list[UngatedMetric] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GateRecord:
    judgement: GateSummary
    nights: list[Origin]
    """Oldest first, and tonight last."""
    series: list[MetricHistory]


@dataclass(frozen=True)
class CommitRange:
    """What came in between a good night and a bad one."""

    good: str
    bad: str
    count: int
    newest: list[str]
    """Each is a short hash and a subject."""


@dataclass(frozen=True)
class Night:
    suite: str
    origin: Origin
    """The run's id, start, commit, target, board and versions."""
    verdict: Verdict
    """`pass` is green and `fail` is red. Else `interrupted`, `unavailable`, or `running`, as a killed night stays."""
    reason: str = ""
    host: str = ""
    duration_s: float | None = None
    cards: list[CardRecord] = field(default_factory=list)
    shard: Shard = Shard()
    plan: str = ""
    """Shards belong together only if this is equal: it stands for the cases, their partition and --night."""
    planned_in_all: int = 0
    """Probe cases and commands, over all shards."""
    rerun_of: str | None = None
    """The night whose red cases this one repeats."""
    cases: list[CaseResult] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """A finished night is red if one of these is."""
    suspects: list[Problem] = field(default_factory=list)
    """Slowdowns that the gate cannot tell from noise yet."""
    fixed: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gate: GateRecord | None = None
    why_not_gated: str | None = None
    commits: list[CommitRange] = field(default_factory=list)
    previous: Origin | None = None
    """The night before, for version differences."""
    last_green: Origin | None = None
    history: str = ""
    """The baseline folder, as `devrun gate --baseline` takes it."""

    @property
    def compared(self) -> int:
        return self.gate.judgement.compared if self.gate else 0

    def commits_around(self, problem: Problem) -> tuple[str, str] | None:
        """The last good commit and the first bad one, if they are known and differ."""
        good, bad = problem.last_good.commit if problem.last_good else None, (problem.since or self.origin).commit
        return (good, bad) if good and bad and good != bad else None


def is_night(folder: Path) -> bool:
    return (folder / NIGHT).exists()


def write_night(folder: Path, night: Night) -> None:
    replace_text(folder / NIGHT, rows.dumps({"schema": SCHEMA, **vars(night)}) + "\n", durable=True)


def read_night(folder: Path) -> Night:
    """The file is written as a night starts and as it ends. What came between is in the journal."""
    return schema.build(Night, schema.load(folder / NIGHT, SCHEMA), folder / NIGHT)
