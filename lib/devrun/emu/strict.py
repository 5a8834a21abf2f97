"""The two ways in which the emulation says no: to what real ttnn rejects, and to what it does not model."""

import contextlib
import difflib
import functools
import inspect
import re
import traceback
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

from devrun.wire.rows import NOT_MODELLED

P = ParamSpec("P")
R = TypeVar("R")
_NOT_THE_USERS = re.compile(r"/devrun/(emu|opcheck|probe|reference)/|^<|/lib/python3[\d.]*/\w+\.py$")


class NotModelledError(NotImplementedError):
    """The call may be legal in real ttnn, but the emulation cannot say what it does."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{NOT_MODELLED} {what}. Run on real ttnn with `devrun --target sim`.")


def at_users_line(error: BaseException) -> str | None:
    """One line for a call that the emulation lacks, in place of a traceback. None for any other error."""
    if not str(error).startswith(NOT_MODELLED):
        return None
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if not _NOT_THE_USERS.search(each.filename)), None)
    return f"{frame.filename}:{frame.lineno}: {error}" if frame else str(error)


def require(condition: object, message: str) -> None:
    """Reject a call as real ttnn does, with a RuntimeError."""
    if not condition:
        raise RuntimeError(message)


def _with_nearest(text: str, name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, [each for each in known if not each.startswith("_")], n=1, cutoff=0.8)
    return f"{text} (nearest: {nearest[0]})" if nearest else text


class Unmodelled:
    """Stands for a name that the emulation lacks, and is refused once it is used."""

    is_offered = False

    def __init__(self, what: str) -> None:
        self._what = what

    def __repr__(self) -> str:
        return self._what

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not Unmodelled.is_offered:
            raise AttributeError(str(NotModelledError(self._what)))
        return Unmodelled(f"{self._what}.{name}")

    def __call__(self, *_: object, **__: object) -> Any:
        if not Unmodelled.is_offered:
            raise NotModelledError(self._what)
        return self


@contextlib.contextmanager
def refusing_later() -> Iterator[None]:
    """While pytest collects. Otherwise one name in a list of parameters would cost its whole file."""
    Unmodelled.is_offered = True
    try:
        yield
    finally:
        Unmodelled.is_offered = False


def unknown_attribute(owner: str, name: str, known: Iterable[str]) -> Unmodelled:
    """Raises an AttributeError, so that `hasattr` can ask what the emulation has."""
    if Unmodelled.is_offered and not name.startswith("_"):
        return Unmodelled(f"{owner}.{name}")
    raise AttributeError(str(NotModelledError(_with_nearest(f"{owner}.{name}", name, known))))


class Strict:
    """Base of the objects that users hold, whose real counterparts have many more attributes."""

    def __getattr__(self, name: str) -> object:
        return unknown_attribute(f"ttnn.{type(self).__name__}", name, dir(self))


class Namespace:
    """Such as `ttnn.transformer`."""

    def __init__(self, name: str, **members: object) -> None:
        self._name = name
        vars(self).update(members)

    def __getattr__(self, name: str) -> object:
        return unknown_attribute(f"ttnn.{self._name}", name, vars(self))


def _refuse_unknown(keywords: Iterable[str], owner: str, known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            raise NotModelledError(_with_nearest(f"`{name}=` of ttnn.{owner}", name, known))


class Options:
    """Base of the dataclasses that configure an operation. Keywords that one does not list are refused by name."""

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        _refuse_unknown(kwargs, cls.__name__, inspect.signature(cls.__init__).parameters)
        return super().__new__(cls)


class Operation(Generic[P, R]):
    """A ttnn call. As in ttnn all are of one class, so that whoever wraps its `__call__` sees them all."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.python_fully_qualified_name = f"ttnn.{function.__name__}"
        self._known = inspect.signature(function).parameters

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        _refuse_unknown(kwargs, self.python_fully_qualified_name.removeprefix("ttnn."), self._known)
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, Unmodelled):
                argument()
        return self.function(*args, **kwargs)

    def __get__(self, tensor: object, owner: object = None) -> Any:
        """Lets it be an operator of `Tensor`."""
        return self if tensor is None else types.MethodType(self, tensor)


def modelled(function: Callable[P, R]) -> Operation[P, R]:
    """Mark a ttnn call. Keywords that it does not list are refused by name."""
    return Operation(function)
