"""What the command says about its ops. Nothing here grows with their number."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun.protocol.context import RunContext
from devrun.results.finding import Finding, Kind
from devrun.results.folder import REPRO_NAMES
from devrun.results.ops import OpCounts, OpDetails, OpRecord
from devrun.results.record import Verdict
from devrun.wire import events
from devrun.wire.ops import OpAnswer

SITE = Path(__file__).parent.parent / "opcheck" / "site"
"""On the command's import path, this starts the check."""
_MOST_FINDINGS = 5
"""A run may have both a wrong op and one that never ended."""
_NEXT_STEP = (
    "It was judged on the inputs that it really got, so the fault is in this op, or in how it treats these arguments."
)


class _RunningOp(NamedTuple):
    started: events.OpStarted
    case: str | None


class OpLog:
    """Without --check-ops it hears only a probe that runs a wrong case again, and then just keeps the findings."""

    def __init__(self, context: RunContext, saved_calls: Path) -> None:
        self.suspects: Sequence[int] = ()
        """The processes that a hang or a fault was proved in, if that is known."""
        self._run, self._folder, self._saved_calls = context.run, context.folder, saved_calls
        self._running: dict[int, _RunningOp] = {}
        self._wrong: dict[tuple[str, str | None], Finding] = {}
        self._first_wrong: events.OpStarted | None = None
        self._count = 0
        if context.settings.check_ops:
            self._run.ops, self._run.op_details = OpCounts(), OpDetails()

    @property
    def failure(self) -> str | None:
        first = next(iter(self._wrong.values()), None) if self._run.ops else None
        return f"{first.op} gave a wrong result" if first else None

    def hear(self, pid: int, event: events.Event, case: str | None) -> None:
        if isinstance(event, events.OpStarted):
            self._running[pid] = _RunningOp(event, case)
        elif isinstance(event, events.OpEnded):
            self._hear_end(pid, event)

    def _hear_end(self, pid: int, event: events.OpEnded) -> None:
        running, answer = self._running.pop(pid, None), OpAnswer(event.answer)
        self._record(event)
        if running and answer is OpAnswer.WRONG and len(self._wrong) < _MOST_FINDINGS:
            self._first_wrong = self._first_wrong or running.started
            which = f"Op {self._count:,} of the run" if self._run.ops else "Run again op by op, this one"
            finding = Finding(Kind.WRONG_OP, f"{which} is wrong: {'; '.join(event.text.splitlines())}.", _NEXT_STEP)
            self._wrong.setdefault((event.op, event.python_line), self._about(finding, running))

    def close(self, verdict: Verdict, findings: list[Finding]) -> list[Finding]:
        """Adds the wrong ops to the ranked findings, and the op that was running to the first of them."""
        if verdict is Verdict.PASS:  # its process was killed, or exited from another thread
            for running in self._running.values():
                line = next(iter(running.started.python_lines), None)
                self._record(events.OpEnded(running.started.op, line, OpAnswer.NOT_JUDGED.value, "it never ended"))
        wrong = [] if verdict is Verdict.PASS else list(self._wrong.values())
        names = iter(REPRO_NAMES)
        if wrong and verdict is Verdict.FAIL:
            wrong[0] = replace(wrong[0], repro=self._keep(self._first_wrong, next(names)))
        if stuck := self._stuck(verdict):
            first, *rest = findings or [Finding(Kind.OTHER, "The command ended while this op was running.")]
            repro = self._keep(stuck.started, next(names))
            findings = [replace(self._about(first, stuck), repro=repro), *rest]
        if wrong and verdict is not Verdict.FAIL:
            return [*findings, replace(wrong[0], repro=self._keep(self._first_wrong, next(names))), *wrong[1:]]
        return [*wrong, *findings]

    def _stuck(self, verdict: Verdict) -> _RunningOp | None:
        """An op that raises an error still ends. With `fail` the process has exited inside it, as ttsim does."""
        if verdict not in (Verdict.HANG, Verdict.FAULT, Verdict.CRASH, Verdict.FAIL):
            return None
        suspects = [running for pid, running in self._running.items() if pid in self.suspects or not self.suspects]
        return suspects[0] if len(suspects) == 1 else None

    def _record(self, event: events.OpEnded) -> None:
        self._count += 1
        counts, details, answer = self._run.ops, self._run.op_details, OpAnswer(event.answer)
        if not (counts and details):
            return
        hide = self._folder.secrets.hide
        reason = None if answer is OpAnswer.RIGHT else hide(event.text)
        if answer is OpAnswer.NOT_JUDGED:
            counts.not_judged[event.op] = counts.not_judged.get(event.op, 0) + 1
            details.why_not_judged.setdefault(event.op, reason or "")
        else:
            counts.judged += 1
            details.wrong += answer is OpAnswer.WRONG
        if event.by_golden_function:
            details.by_golden_function[event.op] = details.by_golden_function.get(event.op, 0) + 1
        measures = event.share, event.relative_error, event.by_golden_function
        self._folder.add_op(OpRecord(self._count, event.op, answer, event.python_line, *measures, reason))

    def _about(self, finding: Finding, running: _RunningOp) -> Finding:
        started, hide = running.started, self._folder.secrets.hide
        return replace(
            finding,
            explanation=hide(finding.explanation),
            op=started.op,
            arguments=hide(started.arguments),
            python_line=next(iter(started.python_lines), None),
            callers=tuple(started.python_lines[1:]),
            case=running.case and hide(running.case),
        )

    def _keep(self, op: events.OpStarted | None, name: str) -> str | None:
        """Returns the script's name in the run folder."""
        if not (op and op.saved_as):
            return None
        import shutil

        source, target = self._saved_calls / Path(op.saved_as).name, self._folder.path / name
        with contextlib.suppress(OSError):
            script = self._folder.secrets.hide_in_source(source.with_suffix(".py").read_text(encoding="utf-8"))
            if self._folder.has_room(op.saved_bytes):
                os.truncate(source.with_suffix(".pt"), op.saved_bytes)
                shutil.move(source.with_suffix(".pt"), target.with_suffix(".pt"))
                target.with_suffix(".py").write_text(script, encoding="utf-8")
                return f"{name}.py"
        return None
