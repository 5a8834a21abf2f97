"""Makes every ttnn operation that involves the device a wait of its own, whoever calls it.

A kernel may be hundreds of operations, and a set-up mixes them with host work.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from devrun.opcheck import hook
from devrun.opcheck.waits import WAITS as WAITS
from devrun.opcheck.waits import slices_to_convert

_TRANSFERS = frozenset({"ttnn.to_device", "ttnn.copy_host_to_device_tensor"})


def announcing_operations(*, queues: bool) -> contextlib.AbstractContextManager[None]:
    def announce(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        if call.name == "ttnn.deallocate":
            return proceed()
        if call.name == "ttnn.to_torch" or not call.involves_device:  # to_torch reads through from_device
            with WAITS.on(None):
                return proceed()
        WAITS.queued += queues
        with WAITS.on(call.name, 0 if call.name in _TRANSFERS else slices_to_convert(call.operands)):
            return proceed()

    return hook.listening(announce, inner_calls=True)
