"""Emptying a simulator's queue after each operation.

A simulator ends the process at an error. With a queue that would be several operations after the one that caused it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from devrun.opcheck import hook
from devrun.probe.waits import WAITS

import ttnn

_NO_PROGRAM = frozenset({"ttnn.deallocate", "ttnn.to_torch"})
"""Nor are they waits, so a drain would be unannounced."""


@contextlib.contextmanager
def draining_after_operations(handle: Any) -> Iterator[None]:
    """Enter this after `announcing_operations`, so that the drain falls within the operation's wait."""
    capturing = False  # a capture forbids it. ttnn has no call that tells, and a probe may capture its own.

    def noting(begins: bool) -> Callable[[Any], Any]:
        def call(original: Any, *arguments: Any, **keywords: Any) -> Any:
            nonlocal capturing
            capturing = True
            result = original(*arguments, **keywords)
            capturing = begins
            return result

        return lambda original: lambda *arguments, **keywords: call(original, *arguments, **keywords)

    def drain(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        runs_a_program = call.name not in _NO_PROGRAM and any(map(hook.is_on_device, call.operands))
        result = proceed()
        if runs_a_program and not capturing:
            ttnn.synchronize_device(handle)
            WAITS.queued = 0
        return result

    with (
        hook.replaced(ttnn, "begin_trace_capture", noting(begins=True)),
        hook.replaced(ttnn, "end_trace_capture", noting(begins=False)),
        hook.listening(drain, inner_calls=True),
    ):
        yield
