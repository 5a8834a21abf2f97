"""night.json: all that a report needs to know of one night, or of one shard of it.

A suite's folder is a run folder with this file added. Paths here count from that folder, so it can be moved.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from devrun.errors import UserError
from devrun.results import schema
from devrun.results.accepted import Acceptance
from devrun.results.origin import Origin
from devrun.results.record import CardRecord, Verdict
from devrun.wire import rows
from devrun.wire.files import replace_text
from devrun.wire.rows import Row, Status

FILE = "night.json"
SCHEMA = 1


class Blame(str, Enum):
    CODE = "code"
    MACHINE = "machine"


class Age(str, Enum):
    NEW = "new"
    LASTING = "lasting"
    FIXED = "fixed"


class Weight(str, Enum):
    RED = "red"
    KNOWN = "known"
    """Excused by a known failure that has not expired."""
    WARNING = "warning"
    """It cost no result, like a lost card whose work moved to the others."""


class Shard(NamedTuple):
    number: int = 1
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class KnownFailure(NamedTuple):
    reason: str
    expires: str
    """The last day on which it holds, as YYYY-MM-DD."""
    expired: bool


class Attempt(NamedTuple):
    """One run of a case."""

    run: str
    """Its run folder, which other cases of the probe may share."""
    status: Status
    card: str | None = None
    findings: Sequence[Mapping[str, Any]] = ()
    """As in run.json. Only the case that ended a run has that run's findings."""


class CaseResult(NamedTuple):
    """A probe's case, a command (`case` is then its name again), or a row that a command printed."""

    probe: str
    case: str
    status: Status
    reason: str = ""
    duration_s: float | None = None
    row: Row = {}  # noqa: RUF012 - never changed
    attempt: Attempt | None = None
    """None if it was never tried. For a case that was not run, the run that ended before it."""
    with_watcher: Attempt | None = None
    """The second run of a hung case. It names the kernel, and never changes `status`."""
    measured_again: Attempt | None = None
    """The run that the suspect times in `row` come from."""
    known: KnownFailure | None = None
    """Only on a case that failed."""


class Problem(NamedTuple):
    """Something that is wrong tonight, or was last time: a failed case, a finding of the gate, or other trouble."""

    probe: str | None
    """None for the night as a whole."""
    case: str | None
    """None for a probe as a whole, such as one that cannot list its cases."""
    metric: str | None
    """For trouble with a card, its address."""
    kind: str
    """A Status, a Kind of the gate, or one of `probe`, `card`, `baseline` and `suite`."""
    message: str
    blame: Blame = Blame.CODE
    weight: Weight = Weight.RED
    age: Age = Age.NEW
    since: Origin | None = None
    """The first bad night, if that was before tonight."""
    last_good: Origin | None = None
    run: str | None = None


class Series(NamedTuple):
    """One metric of one case, for drawing."""

    probe: str
    case: str
    metric: str
    role: str
    """A Role of the gate."""
    level: float | None
    """None, like `band`, if it was not gated."""
    band: Sequence[float] | None
    points: Sequence[tuple[int, float]]
    """An index into `Gate.nights`, and the value. The last is tonight's."""
    accepted: Sequence[Acceptance] = ()


class Gate(NamedTuple):
    judgement: Mapping[str, Any]
    """What `devrun gate --json` prints. It knows nothing of known failures: the night's colour is in `problems`."""
    nights: Sequence[Origin]
    """Oldest first, and tonight last."""
    series: Sequence[Series]


class SuiteNight(NamedTuple):
    suite: str
    origin: Origin
    """The run's id, start, commit, target, board and versions."""
    verdict: Verdict
    """`pass` is green and `fail` is red. Else `interrupted`, `unavailable`, or `running`, as a killed night stays."""
    reason: str = ""
    host: str = ""
    duration_s: float | None = None
    cards: Sequence[CardRecord] = ()
    shard: Shard = Shard()
    plan: str = ""
    """Shards belong together only if this is equal: it stands for the cases, their partition and --night."""
    planned_in_all: int = 0
    """Probe cases and commands, over all shards."""
    rerun_of: str | None = None
    """The night whose red cases this one repeats."""
    cases: Sequence[CaseResult] = ()
    problems: Sequence[Problem] = ()
    """A finished night is red if one of these is."""
    fixed: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    gate: Gate | None = None
    previous: Origin | None = None
    """The night before, for version differences."""
    last_green: Origin | None = None
    history: str = ""
    """The baseline folder, as `devrun gate --baseline` takes it."""


def is_night(folder: Path) -> bool:
    return (folder / FILE).exists()


def write_suite_night(folder: Path, night: SuiteNight) -> None:
    replace_text(folder / FILE, rows.dumps({"schema": SCHEMA, **to_json(night)}) + "\n", durable=True)


def read_suite_night(folder: Path) -> SuiteNight:
    """The file is written as a night starts and as it ends. What came between is in the journal."""
    path = folder / FILE
    try:
        stored = json.loads(path.read_bytes())
        if (number := stored.pop("schema")) > SCHEMA:
            raise UserError(f"{path}: schema {number} is newer than this devrun reads ({SCHEMA}); upgrade devrun")
        return _night(stored)
    except OSError as error:
        raise UserError(f"{folder} is not a suite's folder: cannot read {FILE}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UserError(f"{path}: damaged: {type(error).__name__}: {error}") from None


def to_json(value: Any) -> Any:
    """Named tuples become objects, at any depth."""
    if hasattr(value, "_fields"):
        return {name: to_json(item) for name, item in zip(value._fields, value, strict=True)}
    if isinstance(value, list) and value and hasattr(value[0], "_fields"):
        return list(map(to_json, value))
    return value


def problem_from_json(fields: Mapping[str, Any]) -> Problem:
    origin = _origin
    return _build(Problem, fields, blame=Blame, weight=Weight, age=Age, since=origin, last_good=origin)


def _night(fields: Mapping[str, Any]) -> SuiteNight:
    return _build(
        SuiteNight,
        fields,
        **dict.fromkeys(("origin", "previous", "last_green"), _origin),
        **dict.fromkeys(("problems", "fixed"), _each(problem_from_json)),
        verdict=Verdict,
        shard=lambda shard: _build(Shard, shard, number=int, of=int),
        cases=_each(_case),
        gate=lambda gate: _build(Gate, gate, nights=_each(_origin), series=_each(_series)),
    )


def _case(fields: Mapping[str, Any]) -> CaseResult:
    attempts = dict.fromkeys(("attempt", "with_watcher", "measured_again"), lambda a: _build(Attempt, a, status=Status))
    return _build(CaseResult, fields, status=Status, known=lambda known: _build(KnownFailure, known), **attempts)


def _series(fields: Mapping[str, Any]) -> Series:
    return _build(Series, fields, accepted=_each(lambda entry: schema.salvage(Acceptance, entry)))


def _origin(fields: Any) -> Origin:
    return schema.salvage(Origin, fields)


def _each(convert: Any) -> Any:
    return lambda items: list(map(convert, items))


def _build(kind: Any, fields: Mapping[str, Any], /, **converters: Any) -> Any:
    converted = {name: convert(fields[name]) for name, convert in converters.items() if fields.get(name) is not None}
    # A later devrun may add keys without a new schema.
    return kind(**{name: value for name, value in {**fields, **converted}.items() if name in kind._fields})
