"""Findings from a run folder: what the supervisor saw, what the logs add, and the cases that failed."""

from __future__ import annotations

import re
from pathlib import Path

from devrun.errors import UserError
from devrun.results import folder
from devrun.results.finding import FAULTS, Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.triage import host, text, unknown
from devrun.triage.logs import read_end, read_logs, read_text
from devrun.wire.rows import Row, Status, failed_checks, reason_of, status_of

MAX_CASES = 10

_AFTER_CHECK = {
    "shape": "Compare the output's shape with the model's, padding apart. All calls must agree in type and layout.",
    "bound": "Errors at the edges suggest padding; in whole tiles, indexing; everywhere, a format or the formula.",
    "all_written": "Some tiles are never written. Check how work is split over the cores, above all the remainder.",
    "eager_equal": "Two equal calls differ, which is a race. Look for a missing barrier before a push or a pop.",
    "second_input": "Look for a buffer address kept in the cached program, or padding that leaks into the result.",
    "inputs_unchanged": "Look for an op that works in place on its input, or frees it.",
    "no_stray_write": "A kernel writes outside its tensor. Check its loop's last tile, and each core's tile count.",
    "replicas_equal": "Chips that should hold the same differ. Check the collective's axis, and what each chip adds.",
    "no_leak": "Deallocate the op's intermediate tensors.",
    "trace_equal": "A trace replays addresses: look for host values baked in, or a tensor allocated between calls.",
}
_AFTER_VERDICT = {
    Verdict.RUNNING: (
        "The run has no verdict: it is still going, or devrun was killed or the host went down.",
        "devrun status says whether it still holds a card. If it does not, the next run recovers the card first.",
    ),
    Verdict.TIMEOUT: (
        "The time limit ran out with no proof of a device hang.",
        "evidence/stacks.txt shows what it was doing. If that was work, raise -t; if it waited for the device, "
        "run again with --watcher.",
    ),
    Verdict.CRASH: (
        "The command died of a signal.",
        "Read the end of output.log. KILL usually comes from the kernel when the host runs out of memory.",
    ),
    Verdict.INTERRUPTED: ("The run was interrupted before it had a result.", "Run it again."),
    Verdict.UNAVAILABLE: ("The command never started.", "devrun status and devrun doctor say what is in the way."),
}
_NO_SIGN = ("The command failed, and its output shows no sign of the device.", "Read the end of output.log.")


def of_run(path: Path, run: Run) -> list[Finding]:
    verdict, found = run.verdict, run.findings
    evidence = path / folder.EVIDENCE
    # A run that was killed has no evidence, but may have the runtime's own log.
    watcher_logs = sorted(evidence.glob("*watcher.log")) or [path / folder.RUNTIME_WATCHER_LOG]
    # Without the watcher, whatever a pass printed about a fault was a quotation.
    output = [path / folder.OUTPUT] if run.watcher or verdict is not Verdict.PASS else []
    logs = [*output, *watcher_logs, evidence / "tt-triage.txt"]
    read = read_logs(filter(Path.is_file, logs), hang_is_proven=verdict is Verdict.HANG, has_a_verdict=True)
    if any(finding.explains for finding in found):
        read = [finding for finding in read if not finding.explains]  # the run traced it with the sources at hand
    cases = failed_cases(path, run)
    if verdict is Verdict.PASS:
        # Errors that a passing command caught are its own business, and whatever ran in its last dump has finished.
        return [*cases, *found, *(finding for finding in read if finding.kind in FAULTS)]
    if verdict is Verdict.FAIL:
        # The command ended by itself, so it was not left waiting for a kernel or a lock.
        found, read = ([f for f in some if not _is_a_wait(f)] for some in (found, read))
    # A case that raised also printed its traceback.
    said = " ".join(case.explanation for case in cases if case.kind is Kind.OTHER)
    found = [*cases, *(f for f in [*found, *read] if not _repeats(f, said))]
    return [*_unexplained(run, found, path / folder.OUTPUT), *found]


def _is_a_wait(finding: Finding) -> bool:
    return finding.kind is Kind.HANG or finding.explanation.startswith(host.LOCK_WAIT)


def _repeats(finding: Finding, said: str) -> bool:
    words = finding.explanation.partition(": ")[2]
    is_told = (words and words in said) or (finding.case and f"{finding.case} ended in" in said)
    return finding.kind is Kind.OTHER and not finding.reset and bool(is_told)


def _unexplained(run: Run, found: list[Finding], output: Path) -> list[Finding]:
    """The verdict itself, where no finding accounts for it."""
    verdict, reason = run.verdict, text.quote(run.reason) or None
    if verdict is Verdict.HANG and not any(f.kind in (Kind.HANG, Kind.DISPATCH_TIMEOUT) for f in found):
        advice = "Run it again with --watcher to name the kernel."
        return [Finding(Kind.HANG, "The device stopped making progress.", advice, reset=True, evidence=reason)]
    if verdict in _AFTER_VERDICT and verdict is not Verdict.CRASH:
        return [Finding(Kind.OTHER, *_AFTER_VERDICT[verdict], evidence=reason)]
    if found:
        return []
    return [Finding(Kind.OTHER, *_AFTER_VERDICT.get(verdict, _NO_SIGN), evidence=_last_complaint(output) or reason)]


def _last_complaint(output: Path) -> str | None:
    """The last line that reads like an error, apart from Python's own notice of a fatal signal."""
    lines = re.finditer(
        r"(?m)^(?!Fatal Python error).{0,200}?(?:[Ee]rror|ERROR|Exception|FAILED)\b.*", read_end(output)
    )
    return next((text.quote(line[0]) for line in reversed(list(lines))), None)


def failed_cases(path: Path, run: Run) -> list[Finding]:
    from devrun.results.rows import read_rows

    try:
        rows = read_rows(path).rows
    except UserError:
        return []  # a wreck with no readable rows still has its logs
    # The row of the case that a hang or a crash ended only repeats the verdict, and a night tells of those itself.
    told = Status if (path / folder.NIGHT).exists() else (Status.NOT_RUN, *[run.verdict] * (not run.starts))
    explained = {finding.case for finding in run.findings if finding.case and finding.reset}
    failed = [
        row
        for row in rows
        if (status := status_of(row)) in (Status.FAIL, Status.ERROR)
        or (status.is_failure and status not in told and str(row.get("case")) not in explained)
    ]
    findings = [of_failed_row(row) for row in failed[:MAX_CASES]]
    if more := len(failed[MAX_CASES:]):
        findings.append(Finding(Kind.OTHER, f"Further failed cases: {more}.", f"{folder.ROWS} has a row for each."))
    return findings


def of_failed_row(row: Row) -> Finding:
    case = f"Case {row['case']}" if row.get("case") else "A case"
    if not (failed := failed_checks(row)):
        error = str(row.get("error") or "")
        read = read_text(error)
        known = next((finding for finding in read if finding.kind is not Kind.OTHER), None)
        said = (
            f"ended in an error: {text.quote(error)}"
            if error
            else f"failed{': ' * bool(reason_of(row))}{text.quote(reason_of(row))}."
        )
        # Only the harness writes `checks`, and only it has that flag.
        advice = f"Run that case alone{' with --case' * ('checks' in row)}, and read its output."
        advice = next((finding.next_step for finding in read if unknown.has_advice(finding)), advice)
        return known or Finding(Kind.OTHER, f"{case} {said}", advice)
    name, why = next(iter(failed.items()))
    others = f" It also failed {', '.join(list(failed)[1:])}." if len(failed) > 1 else ""
    advice = _AFTER_CHECK.get(name, "Read what the probe's own check compares.")
    reason = text.quote("; ".join(why.splitlines())).rstrip(".")
    explanation = f"{case} failed the check {name}: {reason}.{others}"
    return Finding(Kind.OTHER, explanation, f"{advice} The run's reproduce line repeats it.")
