"""The one hook on ttnn's operations.

ttnn's own hooks run only in its slow debugging mode, so the classes that all its operations share are wrapped instead.
That also sees `a + b`, and an operation that somebody took from `ttnn` earlier. Without a listener nothing is wrapped.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import types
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

    @property
    def involves_device(self) -> bool:
        return any(is_on_device(each) or isinstance(each, ttnn.MeshDevice) for each in self.operands)


Listener = Callable[[TtnnCall, Callable[[], Any]], Any]
"""Gets a call and a function that makes it. It calls that function once, and returns the result."""


class OwnOperation:
    """A Python function that is heard as one operation, whatever it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.python_fully_qualified_name = f"{function.__module__}.{function.__qualname__}"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __get__(self, instance: object, owner: object = None) -> Any:
        """Lets it be a method."""
        return self if instance is None else types.MethodType(self, instance)


class _Thread(threading.local):
    is_in_call = False


_thread = _Thread()
_of_outermost_calls: list[Listener] = []
_of_all_calls: list[Listener] = []
_captures: set[tuple[str, int]] = set()
_unwrap = contextlib.ExitStack()


@contextlib.contextmanager
def listening(listener: Listener, *, inner_calls: bool = False) -> Iterator[None]:
    """With `inner_calls` it also hears the calls that operations and other listeners make, and is nearest to ttnn."""
    if not (_of_outermost_calls or _of_all_calls):
        _wrap()
    listeners = _of_all_calls if inner_calls else _of_outermost_calls
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
        if not (_of_outermost_calls or _of_all_calls):
            _unwrap.close()


def is_capturing() -> bool:
    """Whether operations are being recorded and not run, so that the device must be neither read nor waited for."""
    return bool(_captures)


def _wrap() -> None:
    # Not by `getattr`: while pytest collects, the emulation answers to every name.
    decorators = vars(ttnn).get("decorators")
    for kind in (OwnOperation, *([decorators.FastOperation, decorators.Operation] if decorators else [type(ttnn.add)])):
        _replace(kind, "__call__", _heard(kind.__call__))
    # These are no operations in ttnn, and older releases cannot be asked about them.
    _follow(ttnn, "begin_trace_capture", "trace", lambda _: True)
    _follow(ttnn, "end_trace_capture", "trace", lambda _: False)
    _follow(ttnn.graph, "begin_graph_capture", "graph", lambda given: "NO_DISPATCH" in str(given))
    for name in ("end_graph_capture", "end_graph_capture_to_file"):
        if name in dir(ttnn.graph):
            _follow(ttnn.graph, name, "graph", lambda _: False)
    _unwrap.callback(_captures.clear)


def _replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    _unwrap.callback(setattr, owner, name, original)
    setattr(owner, name, functools.wraps(original)(function))


def _follow(owner: Any, name: str, kind: str, begins: Callable[[list[Any]], bool]) -> None:
    original = getattr(owner, name)

    def followed(*arguments: Any, **keywords: Any) -> Any:
        given = [*arguments, *keywords.values()]
        key = kind, id(next((each for each in given if isinstance(each, ttnn.MeshDevice)), None))
        if not begins(given):
            _captures.discard(key)  # first, since a trace that does not fit its region has ended too
            return original(*arguments, **keywords)
        result = original(*arguments, **keywords)
        _captures.add(key)
        return result

    _replace(owner, name, followed)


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
