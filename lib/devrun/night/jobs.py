"""What a job leaves in its folder, once its worker is gone."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from devrun.errors import UserError
from devrun.night.journal import JobEnded, JobStarted, Purpose
from devrun.results.folder import OUTPUT, read_run
from devrun.results.output_log import last_lines, text_lines
from devrun.results.record import Run, Verdict
from devrun.results.rows import read_rows
from devrun.results.secrets import Secrets
from devrun.wire.rows import Status, status_of

LISTING = "cases.txt"
"""The stdout of a probe that was asked for its cases."""


def read_job(job: JobStarted, night: Path, *, stopping: bool = False) -> JobEnded:
    """`stopping` is whether the suite was told to stop."""
    folder, run, rows = night / job.run, Run(), []
    with contextlib.suppress(UserError):
        # The rest stays in the job's own folder: a journal may hold ten thousand of these.
        run = replace(read_run(folder), command=[], env={}, user_env={}, options=None, reproduce=None)
        rows = read_rows(folder).rows
    if run.verdict is Verdict.RUNNING:
        run.reason = "devrun was killed, or the host went down"
    # A scheduler signals every process at once, and the probe may be the first to go.
    if stopping and run.verdict in (Verdict.RUNNING, Verdict.CRASH):
        run.verdict, run.reason = Verdict.INTERRUPTED, "the suite was told to stop"
        rows = [row for row in rows if status_of(row) is not Status.CRASH]
    if run.verdict is Verdict.FAIL and not run.verdict_before_gate:
        said = [line.strip() for line in last_lines(folder / OUTPUT) if line != "FAILED" and not line.startswith("{")]
        run.reason += "".join(f": {Secrets({}).hide(line)[:300]}" for line in said[-1:])
    if job.purpose is Purpose.LIST and not run.planned and run.probe is None:
        with contextlib.suppress(OSError):
            names = [line.strip() for line in text_lines((folder / LISTING).read_bytes())]
            # A script that ignores --list prints its rows and its chatter instead.
            run.planned = names if all(re.fullmatch(r"[^\s{}]+", name) for name in names) else []
    return JobEnded(job.job, run, rows)
