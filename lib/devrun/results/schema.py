"""The one reader of stored formats. It refuses a newer schema by name, and ignores keys that it does not know."""

from __future__ import annotations

import contextlib
import functools
import json
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from devrun.errors import UserError, why_unreadable

_Record = TypeVar("_Record")


class NewerSchema(UserError):
    """Unlike damage, this stops the gate: judging without that file would use the wrong history."""


def load(path: Path, schema: int) -> dict[str, Any]:
    """The JSON object in a file whose schema is at most this one."""
    try:
        return parse(path.read_bytes(), schema, path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {why_unreadable(path, error)}") from None


def parse(data: bytes, schema: int, where: object) -> dict[str, Any]:
    try:
        return checked(json.loads(data), schema, where)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where}: damaged: not valid JSON: {error}") from None


def checked(fields: object, schema: int, where: object) -> dict[str, Any]:
    if not (isinstance(fields, dict) and isinstance(fields.get("schema"), int)):
        raise UserError(f"{where}: damaged, or not a file of devrun's: it has no schema number")
    if fields["schema"] > schema:
        raise NewerSchema(
            f"{where}: schema {fields['schema']} is newer than this devrun reads ({schema}); upgrade devrun"
        )
    return fields


def build(kind: type[_Record], fields: object, where: object) -> _Record:
    """A dataclass from its JSON. A value of the wrong type is an error that names its key."""
    import msgspec  # not before it is needed: a plain run only writes

    try:
        return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise UserError(f"{where}: damaged: {error}") from None


def build_lines(kind: type[_Record], path: Path) -> Iterator[_Record]:
    """One at a time, since there may be millions. A line that is none, as when a kill cut it short, is left out."""
    with path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, RecursionError, UserError):
                yield build(kind, json.loads(line), path)


def salvage(kind: type[_Record], fields: object) -> _Record:
    """As `build`, but values of the wrong type are left out: a wreck is still worth reading."""
    with contextlib.suppress(UserError):
        return build(kind, fields, "")
    if isinstance(fields, list) and typing.get_origin(kind) in (list, tuple):
        (item, *_), sound = typing.get_args(kind), []
        for each in fields:
            with contextlib.suppress(UserError):
                sound.append(salvage(item, each))
        return build(kind, sound, "")
    if isinstance(fields, dict) and hasattr(kind, "__dataclass_fields__"):
        values = {}
        for name in fields.keys() & _types(kind).keys():
            with contextlib.suppress(UserError):
                values[name] = salvage(_types(kind)[name], fields[name])
        with contextlib.suppress(TypeError):  # a field that it cannot do without
            return kind(**values)
    return build(kind, fields, "")


_types: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)
