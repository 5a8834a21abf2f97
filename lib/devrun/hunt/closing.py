"""The end of a hunt: its verdict, its finds, and a run folder that keeps one start for each failure."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.hunt.account import account
from devrun.hunt.processes import STARTS, ProbeStarts
from devrun.hunt.search import HuntAnswer, Search
from devrun.hunt.space import Point
from devrun.night import outcomes
from devrun.report.reproduce import invocation
from devrun.results.folder import RunFolder, read_run, write_run
from devrun.results.hunt import HuntFailure, HuntResult, add_finds, write_hunt
from devrun.results.record import Run, Start, Verdict
from devrun.results.signature import Signature, signature_of
from devrun.wire.rows import Row, reason_of

NOT_JUDGED_STATUS = 2
_MOST_REASONS = 5


class HuntEnding(NamedTuple):
    search: Search | None
    """None if the probe never said what its space is."""
    past_finds: Sequence[Sequence[Point]]
    why_stopped: str | None
    signal_status: int | None
    seconds: float


def conclude(
    run: Run, folder: RunFolder, starts: ProbeStarts, ending: HuntEnding, probe: str, finds: Path
) -> tuple[Run, HuntResult]:
    last, search = starts.last_run, ending.search
    run = replace(run, probe=last.probe, cards=last.cards, watcher=last.watcher, duration_s=ending.seconds)
    run.target_board, run.target_variant, run.versions = last.target_board, last.target_variant, last.versions
    result, rows = HuntResult(probe, troubles=starts.troubles, stopped=ending.why_stopped), list[Row]()
    if search:
        found = [_failure(search, signature, run, folder.path) for signature in search.studies]
        # A past find that has been mended keeps its row, so that a night does not miss the case.
        retried = (search.known.get(find[-1]) for find in ending.past_finds)
        by_case = {
            each.row["case"]: each.row for each in retried if each and each.answer is HuntAnswer.PASSED and each.row
        }
        rows = list((by_case | {row["case"]: row for _, row in found}).values())
        refused = (signature_of(each.row).check for each in search.known.values() if each.answer is HuntAnswer.REFUSED)
        result = replace(
            result,
            tried=search.tried,
            refused=search.counts[HuntAnswer.REFUSED],
            resets=search.resets,
            failures=[failure for failure, _ in found],
            refusals=dict(Counter(map(str, refused)).most_common(_MOST_REASONS)),
        )
    _decide(run, result, ending.signal_status, last)
    folder.replace_rows(folder.secrets.hide_in(rows))
    result = replace(
        result, failures=[replace(each, reason=folder.secrets.hide(each.reason)) for each in result.failures]
    )
    with folder.writing():
        write_hunt(folder.path, result)
        if result.failures:
            add_finds(finds, [[*failure.before, failure.smallest] for failure in result.failures])
    folder.save(run)
    if result.tried and not (result.stopped or result.troubles):
        for start in set((folder.path / STARTS).glob("*")) - {folder.path / each.run for each in result.failures}:
            shutil.rmtree(start, ignore_errors=True)
    return run, result


def _failure(search: Search, signature: Signature, run: Run, folder: Path) -> tuple[HuntFailure, Row]:
    """Also makes the start that has its evidence a run of just these cases, which any report can repeat."""
    told, case = account(search, signature), search.space.case
    study = told.study
    seen = search.last_failure[signature, study.smallest]
    name, start = str(seen.row.get("case")), f"{STARTS}/{seen.process}"
    given = [*map(case, study.before), case(study.smallest)]
    repeats = round(4 * study.rate[1] / study.rate[0]) if study.rate else 1
    command = [*run.command, "--params", json.dumps(given if study.before else given[0])]
    own = replace(run, command=command, verdict=Verdict.HANG if signature.verdict == Verdict.HANG else Verdict.FAIL)
    line = invocation(
        replace(own, options={**(own.options or {}), **({"--repeat": str(repeats)} if repeats > 1 else {})})
    )
    with contextlib.suppress(UserError, OSError):
        kept = read_run(folder / start)
        write_run(folder / start, replace(kept, command=command, planned=[], reproduce=line.line()))
        run.findings += [replace(finding, case=name) for finding in kept.findings if signature.ends_the_run]
    run.starts.append(Start(start, [name]))
    run.reproduce, run.first_failed_case = run.reproduce or line.line(), run.first_failed_case or name
    failure = HuntFailure(
        status=signature.verdict,
        signature=str(signature),
        smallest=given[-1],
        before=given[:-1],
        rule=told.rule,
        runs=told.runs,
        failing_runs=told.failing_runs,
        rate=study.rate and round(study.rate[0] / study.rate[1], 3),
        nearest_pass=case(told.nearest_pass) if told.nearest_pass else None,
        case=name,
        reason=reason_of(seen.row),
        reproduce=line.line(),
        run=start,
        plot=told.plot,
    )
    return failure, outcomes.under_folder(seen.row, start)


def _decide(run: Run, result: HuntResult, signal_status: int | None, last: Run) -> None:
    count = f"{result.tried:,} case{'s' * (result.tried != 1)}"
    if signal_status:
        run.verdict, run.exit_code, run.reason = Verdict.INTERRUPTED, signal_status, f"{result.stopped}, after {count}"
    elif result.failures or result.troubles:
        first = [f"{each.signature}: {each.rule}" for each in result.failures] or result.troubles
        run.verdict, run.exit_code, run.reason = Verdict.FAIL, 1, first[0]
        run.verdict_before_gate = None if result.troubles else Verdict.PASS
    elif result.stopped or result.tried == result.refused:
        why = result.stopped or (f"ttnn refused all {count}" if result.tried else "the probe's `where` allowed none")
        run.verdict = Verdict.UNAVAILABLE if last.verdict in (Verdict.UNAVAILABLE, Verdict.RUNNING) else Verdict.FAIL
        what = "no case could be judged" if result.tried == result.refused else f"it ended early, after {count}"
        run.exit_code, run.reason = NOT_JUDGED_STATUS, f"{what}: {why}"
    else:
        run.verdict, run.exit_code, run.reason = Verdict.PASS, 0, f"no failure in {count}"
