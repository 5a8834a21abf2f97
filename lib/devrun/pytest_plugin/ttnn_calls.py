"""What a test's own ttnn calls tell: that it waits for the device, and that it has read what dry never computed."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from devrun.opcheck import hook
from devrun.probe.runtime import Runtime, has_slow_dispatch
from devrun.probe.waits import announcing_operations

import ttnn

_READS = frozenset({"ttnn.to_torch", "ttnn.from_device"})
_READING_METHODS = ("cpu", "item", "to_list", "tolist")
_NOT_VALUES = re.compile(r"shape|\.size\(|dtype|layout|memory_config|cache_entries|is_allocated|storage_type")


class TtnnCalls:
    def __init__(self) -> None:
        self.has_read_no_values = False

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        self.has_read_no_values = False
        with contextlib.ExitStack() as stack:
            if Runtime.current().lacks("values"):
                stack.enter_context(hook.listening(self._note_a_read, inner_calls=True))
                for name in (name for name in _READING_METHODS if hasattr(ttnn.Tensor, name)):
                    stack.callback(setattr, ttnn.Tensor, name, original := getattr(ttnn.Tensor, name))
                    setattr(ttnn.Tensor, name, self._noting(original))
            elif has_slow_dispatch():
                # There the runtime has no timeout of its own, and a call returns when its operation has ended.
                stack.enter_context(announcing_operations(queues=False))
            yield

    def _note_a_read(self, call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        self.has_read_no_values |= call.name in _READS and call.involves_device
        return proceed()

    def _noting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def noting(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
            self.has_read_no_values |= hook.is_on_device(tensor)
            return method(tensor, *arguments, **keywords)

        return noting


def is_about_values(error: BaseException) -> bool:
    """dry gives the right shapes, types and layouts, and ttnn's own assertions refuse a call."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_ttnns = Path(ttnn.__file__).parent in Path(frame.filename).parents
    return isinstance(error, AssertionError) and not is_ttnns and not _NOT_VALUES.search(frame.line or "")
