"""The listener that judges each op on the inputs that it really got, and tells the supervisor."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import re
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from devrun.opcheck import hook, repro
from devrun.opcheck.host import Snapshot, device_of, tensors_among
from devrun.opcheck.judging import has_own_model, judge_call
from devrun.opcheck.waits import WAITS, slices_to_convert
from devrun.reference import Answer, OpJudgement
from devrun.wire import events
from devrun.wire.ops import GOLDEN_TEST, OpAnswer, by_count

import ttnn

_NOT_OPS = re.compile(
    # The transfers, through which all else is seen, and memory that is only taken or given back.
    r"ttnn\.((from|to)_(torch|device)|(as|load|dump)_tensor|copy_\w+_to_\w+_tensor|allocate_tensor_on_\w+"
    r"|empty(_like)?|deallocate"
    # In the emulation the calls about devices, traces and meshes are operations too.
    r"|(close|synchronize)_\w*device|\w+_trace(_capture)?|get_memory_view|get_device_tensors|is_tensor_\w+|[A-Z]\w+)"
)
_WAITS_FOR_LATER_OPS = re.compile(r"prefetcher|socket|\.(send|recv)_")
_NOT_THE_USERS = re.compile(
    r"/devrun/(opcheck|probe|emu)/|/ttnn/ttnn/|-packages/(ttnn|torch|_?pytest|pluggy)/"
    r"|/lib/python3[\d.]*/\w+\.py$|^<frozen"
)
_MOST_FRAMES = 4
_MOST_TEXT = 4000


@dataclass
class OpTally:
    judged: int = 0
    wrong: int = 0
    by_golden_function: int = 0
    not_judged: Counter[str] = field(default_factory=Counter)
    first_wrong: events.OpEnded | None = None

    def __str__(self) -> str:
        if wrong := self.first_wrong:
            return f"{wrong.op} at {wrong.python_line} is the first that is wrong: {wrong.text}"
        said = f"all that were judged are right ({self.judged})" if self.judged else "no op was judged"
        said += f", {self.by_golden_function} only {GOLDEN_TEST}" * bool(self.by_golden_function)
        return said + f"; not judged: {by_count(self.not_judged)}" * bool(self.not_judged)


_tallies: list[OpTally] = []
_one_at_a_time = threading.RLock()
"""The supervisor knows one running op for each process."""
_was_wrong = threading.Event()
"""Once it is set, calls are saved under another label, which keeps the first wrong one."""


@contextlib.contextmanager
def checking() -> Iterator[OpTally]:
    """May be nested. Each op is still judged once."""
    tally = OpTally()
    with contextlib.nullcontext() if _tallies else hook.listening(_check):
        _tallies.append(tally)
        try:
            yield tally
        finally:
            _tallies.pop()


def is_checking() -> bool:
    return bool(_tallies)


@contextlib.contextmanager
def must_be_right() -> Iterator[None]:
    """Ends the program with status 1 unless every op inside was judged and is right."""
    with checking() as tally:
        yield
    if tally.first_wrong or tally.not_judged or not tally.judged:
        sys.exit(str(tally))
    print(f"{tally}. A fault that depends on earlier calls or on a tile's padding does not show here.")


def _check(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
    if _NOT_OPS.fullmatch(call.name) or not call.involves_device:
        return proceed()
    lines = _python_lines()
    if why := _why_left_alone(call):
        with _one_at_a_time:
            _report(call, lines, OpJudgement(Answer.NOT_JUDGED, why))
        return proceed()
    # Reading and judging are the host's work, also within a wait for a whole kernel.
    with _one_at_a_time, WAITS.on(None):
        return _run_and_judge(call, proceed, lines)


def _why_left_alone(call: hook.TtnnCall) -> str | None:
    # A simulator of several chips is given a mock's description of its cluster.
    computes = getattr(ttnn, "IS_EMULATION", False) or os.environ.get("TT_METAL_SIMULATOR")
    if os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH") and not computes:
        return "a mock chip computes no values"
    if _WAITS_FOR_LATER_OPS.search(call.name) and call.name.startswith("ttnn."):
        return "it may end only with a later op, so it is not waited for"
    return "it was called inside a capture" if hook.is_capturing() else None


def _run_and_judge(call: hook.TtnnCall, proceed: Callable[[], Any], lines: list[str]) -> Any:
    """Only ttnn's own errors reach the caller. One of the check's costs the judgement, and never the run."""
    try:
        device, arguments = device_of(call), repro.described(call)[:_MOST_TEXT]
        # Not announced as a wait: nobody knows how much is in the queue, such as a trace that is being replayed.
        ttnn.synchronize_device(device)
        chips = device.get_num_devices()
        before = {key: Snapshot.of(tensor, chips) for key, tensor in tensors_among(call.operands).items()}
        saved_as, saved_bytes = repro.save(call, before, device, "later" if _was_wrong.is_set() else "first")
    except Exception as error:
        _report(call, lines, _failed("its inputs could not be read", error))
        return proceed()
    events.send(events.OpStarted(call.name, arguments, lines, saved_as, saved_bytes))
    judgement = OpJudgement(Answer.NOT_JUDGED, "it raised an error")
    try:
        result = _to_its_end(call, proceed)
        try:
            judgement = judge_call(call, before, result, chips)
        except Exception as error:
            judgement = _failed("judging it failed", error)
        return result
    finally:
        _report(call, lines, judgement)
        if judgement.answer is Answer.WRONG:
            _was_wrong.set()


def _to_its_end(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
    if isinstance(call.operation, hook.OwnOperation):
        # It may be hundreds of operations with host work between them, so each is a wait of its own.
        with hook.listening(_inner_call, inner_calls=True):
            return proceed()
    device, WAITS.queued = device_of(call), 0
    with WAITS.on(call.name, slices_to_convert(call.operands)):
        result = proceed()
        ttnn.synchronize_device(device)
    WAITS.queued = 0
    return result


def _inner_call(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
    is_op = call.involves_device and not (_NOT_OPS.fullmatch(call.name) or _why_left_alone(call))
    return _to_its_end(call, proceed) if is_op and not isinstance(call.operation, hook.OwnOperation) else proceed()


def _failed(what: str, error: Exception) -> OpJudgement:
    return OpJudgement(Answer.NOT_JUDGED, f"{what}: {type(error).__name__}: {error}".partition("\n")[0])


def _report(call: hook.TtnnCall, lines: list[str], judgement: OpJudgement) -> None:
    answer = OpAnswer[judgement.answer.name]
    is_judged = answer is not OpAnswer.NOT_JUDGED
    share, relative = (each if math.isfinite(each) else None for each in (judgement.share, judgement.relative_error))
    by_golden_function = is_judged and not has_own_model(call.name)
    text = judgement.text[:_MOST_TEXT]
    ended = events.OpEnded(call.name, next(iter(lines), None), answer.value, text, share, relative, by_golden_function)
    events.send(ended)
    for tally in _tallies:
        tally.judged += is_judged
        tally.by_golden_function += by_golden_function
        tally.not_judged.update([] if is_judged else [call.name])
        if answer is OpAnswer.WRONG:
            tally.wrong += 1
            tally.first_wrong = tally.first_wrong or ended


def _python_lines() -> list[str]:
    frames = ((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()))
    own = ((code, line) for code, line in frames if not _NOT_THE_USERS.search(code.co_filename))
    return [f"{_file(code.co_filename)}:{line} in {code.co_name}" for code, line in itertools.islice(own, _MOST_FRAMES)]


def _file(name: str) -> str:
    """devrun's own files are imported through a link that the next run removes."""
    return os.path.realpath(name) if "/devrun/ops/" in name else name
