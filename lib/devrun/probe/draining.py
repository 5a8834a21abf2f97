"""Emptying a simulator's queue after each operation.

A simulator ends the process at an error. With a queue that would be several operations after the one that caused it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from devrun.opcheck import hook
from devrun.probe.waits import WAITS

import ttnn

_NO_PROGRAM = frozenset({"ttnn.deallocate", "ttnn.to_torch"})
"""Nor are they waits, so a drain would be unannounced."""


def draining_after_operations(handle: Any) -> AbstractContextManager[None]:
    """Enter this after `announcing_operations`, so that the drain falls within the operation's wait."""

    def drain(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        runs_a_program = call.name not in _NO_PROGRAM and any(map(hook.is_on_device, call.operands))
        result = proceed()
        if runs_a_program and not hook.is_capturing():
            ttnn.synchronize_device(handle)
            WAITS.queued = 0
        return result

    return hook.listening(drain, inner_calls=True)
