"""The one hook on ttnn's operations.

ttnn's own hooks run only in its slow debugging mode, so the classes that all its operations share are wrapped instead.
That also sees `a + b`, and an operation that somebody took from `ttnn` earlier. Without a listener nothing is wrapped.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import ttnn


class TtnnCall(NamedTuple):
    operation: Any
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]

    @property
    def name(self) -> str:
        """Such as `ttnn.multiply`, also for `ttnn.mul` and `a * b`."""
        return self.operation.python_fully_qualified_name

    @property
    def operands(self) -> list[Any]:
        return list(flat([*self.arguments, *self.keywords.values()]))


Listener = Callable[[TtnnCall, Callable[[], Any]], Any]
"""Gets a call and a function that makes it. It calls that function once, and returns the result."""


class _Thread(threading.local):
    is_in_call = False


_thread = _Thread()
_of_outermost_calls: list[Listener] = []
_of_all_calls: list[Listener] = []
_unwrap = contextlib.ExitStack()


@contextlib.contextmanager
def listening(listener: Listener, *, inner_calls: bool = False) -> Iterator[None]:
    """With `inner_calls` it also hears the calls that operations and other listeners make, and is nearest to ttnn."""
    if not (_of_outermost_calls or _of_all_calls):
        for kind in _operation_classes():
            _unwrap.enter_context(replaced(kind, "__call__", _heard))
    listeners = _of_all_calls if inner_calls else _of_outermost_calls
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
        if not (_of_outermost_calls or _of_all_calls):
            _unwrap.close()


@contextlib.contextmanager
def replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(wrap(original)))
    try:
        yield
    finally:
        setattr(owner, name, original)


def _operation_classes() -> set[type]:
    decorators = getattr(ttnn, "decorators", None)
    return {decorators.FastOperation, decorators.Operation} if decorators else {type(ttnn.add)}


def _heard(original: Callable[..., Any]) -> Callable[..., Any]:
    def heard(operation: Any, /, *arguments: Any, **keywords: Any) -> Any:
        call, is_inner = TtnnCall(operation, arguments, keywords), _thread.is_in_call
        proceed = functools.partial(original, operation, *arguments, **keywords)
        for listener in reversed(_of_all_calls if is_inner else _of_outermost_calls + _of_all_calls):
            proceed = functools.partial(listener, call, proceed)
        _thread.is_in_call = True
        try:
            return proceed()
        finally:
            _thread.is_in_call = is_inner

    return heard


def flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from flat(value)
        else:
            yield value


def is_on_device(value: Any) -> bool:
    return isinstance(value, ttnn.Tensor) and value.storage_type() == ttnn.StorageType.DEVICE
