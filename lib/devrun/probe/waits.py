"""Makes every ttnn operation that involves the device a wait of its own, whoever calls it.

A kernel may be hundreds of operations, and a set-up mixes them with host work.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from devrun.opcheck import hook
from devrun.opcheck.waits import WAITS as WAITS

import ttnn

_TRANSFERS = frozenset({"ttnn.to_device", "ttnn.copy_host_to_device_tensor"})
_CONVERTED_PER_SLICE = 1 << 22
"""Elements. The host converts them in well under a second."""


def announcing_operations(*, queues: bool) -> contextlib.AbstractContextManager[None]:
    def announce(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        if call.name == "ttnn.deallocate":
            return proceed()
        operands = call.operands
        on_host = [each for each in operands if not (hook.is_on_device(each) or isinstance(each, ttnn.MeshDevice))]
        if call.name == "ttnn.to_torch" or len(on_host) == len(operands):  # to_torch reads through from_device
            wait = WAITS.on(None)
        else:
            WAITS.queued += queues
            # A call such as from_torch converts on the host and then writes, with nothing between to be seen.
            tensors = [each for each in on_host if isinstance(each, (ttnn.Tensor, torch.Tensor, np.ndarray))]
            converted = 0 if call.name in _TRANSFERS else sum(math.prod(tensor.shape) for tensor in tensors)
            wait = WAITS.on(call.name, converted // _CONVERTED_PER_SLICE)
        with wait:
            return proceed()

    return hook.listening(announce, inner_calls=True)
