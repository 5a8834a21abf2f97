"""Whether two failures are the same failure. A signature leaves out what differs between two runs of one bug."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from devrun.results.finding import Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.wire.rows import Row, Status, failed_checks, failing_keys, status_of

_MOST_WORDS = 14
_FOLDERS = re.compile(r"[\w.~+-]*/")
_QUOTED_NAME = re.compile(r"'([A-Za-z_][\w.]*)'")
_DATA = re.compile(r"""[(\[{]|(?<!\w)(?:['"`]|<\w)""")
_NUMBER = re.compile(r"(?<![\w.])(?<!status )[-+]?(?:\d(?:[eE][-+]|[\w.])*|nan\b|inf\b)")


@dataclass(frozen=True)
class Signature:
    """The case, the core and every number are no part of it. A field is None where nothing says."""

    verdict: str
    """A row's Status."""
    check: str | None = None
    """The first check that failed. Without one, the kind of fault or the first words of the error."""
    op: str | None = None
    kernel: str | None = None
    waypoint: str | None = None

    def __str__(self) -> str:
        parts = (
            self.check and f"({self.check})",
            self.op and f"of {self.op}",
            self.kernel and f"in {self.kernel}",
            self.waypoint and f"at {self.waypoint}",
        )
        return " ".join([self.verdict, *filter(None, parts)])

    @property
    def ends_the_run(self) -> bool:
        return self.verdict not in (Status.FAIL, Status.ERROR)


@dataclass(frozen=True)
class CaseFailure:
    case: str | None
    """None outside any case."""
    signature: Signature

    def __str__(self) -> str:
        return f"{self.case}: {self.signature}" if self.case else str(self.signature)


def signature_of(row: Row, findings: Sequence[Finding] = ()) -> Signature:
    """Of a row that failed. `findings` are those about it, most important first."""
    status = status_of(row)
    known = [finding for finding in findings if finding.kind is not Kind.OTHER]
    first = next(iter(known), Finding())
    check = next(iter(failed_checks(row) or failing_keys(row)), None)
    # How a hang was proved, and after how long, is chance.
    if check is None and status not in (Status.HANG, Status.TIMEOUT):
        # An error that ends a script is its last. Earlier ones may have been caught.
        raised = findings[-1].explanation if findings and status is Status.FAIL else None
        check = first.kind.value if known else _gist(raised or str(row.get("error") or ""))
    op = next((finding.op for finding in findings if finding.op), None)
    return Signature(status.value, check, op, first.kernel and first.kernel.rpartition("/")[2], first.waypoint)


def failures_of(run: Run, named_rows: Sequence[tuple[str, Row]]) -> list[CaseFailure]:
    """All that went wrong in a run, given its rows with their cases' names. What ended the run comes first."""
    found = []
    for case, row in named_rows:
        status = status_of(row)
        if status.is_failure and status is not Status.NOT_RUN:
            ended_it = status not in (Status.FAIL, Status.ERROR) and status.value == run.verdict.value
            about = [finding for finding in run.findings if ended_it or finding.case == case]
            found.append(CaseFailure(case, signature_of(row, about)))
    told = {failure.signature.verdict for failure in found}
    if not (run.verdict in (Verdict.PASS, *told) or (run.verdict is Verdict.FAIL and found)):
        own = {"status": run.verdict.value, "error": run.reason}
        found.append(CaseFailure(run.case, signature_of(own, run.findings)))
    return sorted(dict.fromkeys(found), key=lambda failure: not failure.signature.ends_the_run)


def _gist(error: str) -> str | None:
    """Its first words, without folders and numbers, and up to the first data that it quotes. A name is no data."""
    line = _QUOTED_NAME.sub(r"\1", _FOLDERS.sub("", error.strip().partition("\n")[0][:500]))
    line = _DATA.split(line, maxsplit=1)[0]
    return " ".join(_NUMBER.sub("N", line).split()[:_MOST_WORDS]).rstrip(" :.,") or None
