"""The suite file."""

from __future__ import annotations

import datetime
import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from devrun import settings
from devrun.errors import UserError, did_you_mean
from devrun.night.model import KnownFailureRule

_NAME = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)


class EntryKind(str, Enum):
    PROBE = "probe"
    PYTEST = "pytest"
    COMMAND = "command"
    HUNT = "hunt"


class SuiteEntry(NamedTuple):
    """A probe or pytest, which have cases of their own, or a command or a hunt, which is one case of its name."""

    name: str
    argv: Sequence[str]
    kind: EntryKind
    limits: Mapping[str, float]
    """`timeout` and `stall`, where the file gives them."""
    cards: int | None = 1
    """How many boards it needs at once. None is all of them."""
    hunt_s: float | None = None

    @property
    def has_cases(self) -> bool:
        return self.kind in (EntryKind.PROBE, EntryKind.PYTEST)


class Suite(NamedTuple):
    path: Path
    entries: Mapping[str, SuiteEntry]
    known_failures: Sequence[KnownFailureRule]
    target: str | None = None
    history: Path | None = None
    require_baseline: bool = False
    keep: int = 30

    @property
    def name(self) -> str:
        return self.path.stem


def read_suite(path: Path) -> Suite:
    top = _checked(settings.read_toml(path), str(path), _TOP)
    limits = _take_limits(top)
    entries: dict[str, SuiteEntry] = {}
    for kind, build in (("probe", _probe), ("pytest", _pytest), ("command", _command)):
        for number, table in enumerate(top.pop(kind, ()), 1):
            entry = build(table, f"{path}: [[{kind}]] {number}", path.parent)
            if entry.name in entries:
                raise UserError(f"{path}: two entries are named '{entry.name}'; give one another name")
            entries[entry.name] = entry._replace(limits={**limits, **entry.limits})
    if not entries:
        raise UserError(f"{path}: it holds no [[probe]], [[pytest]] or [[command]], so there is nothing to run")
    known_failures = [
        _known_failure(table, f"{path}: [[known_failure]] {number}", entries)
        for number, table in enumerate(top.pop("known_failure", ()), 1)
    ]
    if "history" in top:
        top["history"] = path.parent / top["history"]
    return Suite(path, entries, known_failures, **top)


def _probe(table: Mapping[str, Any], where: str, folder: Path) -> SuiteEntry:
    fields = _checked(table, where, {"path": _path, "args": _words, "hunt": _duration, **_ENTRY}, needed=["path"])
    script = folder / fields["path"]
    if not script.is_file():
        others = sorted(file.name for file in script.parent.glob("*.py"))
        hint = did_you_mean(script.name, others) if others else "a path counts from the suite file"
        raise UserError(f"{where}: there is no file {script}; {hint}")
    entry = _with_path(EntryKind.PROBE, "python", script, fields)
    if not fields.get("hunt"):
        return entry
    name = fields.get("name") or f"{entry.name}-hunt"
    return entry._replace(name=name, kind=EntryKind.HUNT, hunt_s=fields["hunt"])


def _pytest(table: Mapping[str, Any], where: str, folder: Path) -> SuiteEntry:
    fields = _checked(table, where, {"path": _path, "args": _words, **_ENTRY}, needed=["path"])
    tests = folder / fields["path"]
    if not Path(str(tests).partition("::")[0]).exists():
        raise UserError(f"{where}: there is no file or folder {tests}; a path counts from the suite file")
    return _with_path(EntryKind.PYTEST, "pytest", tests, fields)


def _with_path(kind: EntryKind, program: str, path: Path, fields: dict[str, Any]) -> SuiteEntry:
    name = fields.get("name") or re.sub(r"[^\w.+-]", "_", path.stem or "tests", flags=re.ASCII)
    argv = [program, str(path), *fields.get("args", ())]
    return SuiteEntry(name, argv, kind, _take_limits(fields), fields.get("cards", 1))


def _command(table: Mapping[str, Any], where: str, _folder: Path) -> SuiteEntry:
    fields = _checked(table, where, {"run": _command_line, **_ENTRY}, needed=["name", "run"])
    return SuiteEntry(fields["name"], fields["run"], EntryKind.COMMAND, _take_limits(fields), fields.get("cards", 1))


def _known_failure(table: Mapping[str, Any], where: str, names: Collection[str]) -> KnownFailureRule:
    keys = {"name": _text, "case": _text, "reason": _text, "expires": _date}
    rule = KnownFailureRule(**_checked(table, where, keys, needed=["name", "reason", "expires"]))
    if rule.name not in names:
        raise UserError(f"{where}: no entry is named '{rule.name}'; {did_you_mean(rule.name, names)}")
    return rule


def _checked(
    table: Mapping[str, Any], where: str, keys: Mapping[str, Callable[[Any], Any]], needed: Sequence[str] = ()
) -> dict[str, Any]:
    fields = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in keys:
            misplaced = key in _TOP and keys is not _TOP
            hint = "it belongs at the top, above the first table" if misplaced else did_you_mean(key, keys)
            raise UserError(f"{where} has no key '{written}'; {hint}")
        if key in fields:
            raise UserError(f"{where} has '{key}' twice, in different spellings")
        try:
            fields[key] = keys[key](value)
        except ValueError as error:
            raise UserError(f"{where}: {written}: {error}") from None
    if missing := [key for key in needed if key not in fields]:
        raise UserError(f"{where} needs the key '{missing[0]}'")
    return fields


def _take_limits(fields: dict[str, Any]) -> dict[str, float]:
    return {key: fields.pop(key) for key in ("timeout", "stall") if key in fields}


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("it must be text, in quotes and not empty")
    return value


def _name(value: object) -> str:
    if not _NAME.fullmatch(name := _text(value)):
        raise ValueError(f"'{name}' is not a name: up to 100 letters, digits and _.+-")
    return name


def _path(value: object) -> Path:
    return Path(os.path.expanduser(_text(value)))  # noqa: PTH111 - Path.expanduser raises for an unknown user


def _words(value: object) -> list[str]:
    if isinstance(value, str):
        return shlex.split(value)
    if not isinstance(value, list) or any(type(word) not in (str, int) for word in value):
        raise ValueError('it must be a list of words, such as ["--seed", "3"]')
    return list(map(str, value))


def _command_line(value: object) -> list[str]:
    if isinstance(value, list) and value:
        return _words(value)
    # A line that fails, or a failure before `| tee`, must not end as a pass.
    return ["bash", "-e", "-o", "pipefail", "-c", _text(value)]


def _duration(value: object) -> float:
    return settings.duration(str(value))


def _target(value: object) -> str:
    if (name := _text(value).strip().lower()) not in settings.TARGETS:
        raise ValueError(f"'{value}' is not a target for a suite; {did_you_mean(name, settings.TARGETS)}")
    return name


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false, without quotes")
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("it must be a whole number from 1 up")
    return value


def _cards(value: object) -> int | None:
    if str(value).strip().lower() == "all":
        return None
    if type(value) is not int or value < 1:
        raise ValueError('it must be a whole number from 1 up, or "all"')
    return value


def _date(value: object) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(value)[:10])
    except ValueError:
        raise ValueError(f"'{value}' is not a date; write it as 2030-01-31") from None


def _tables(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
        raise ValueError("each must be a table in double brackets, such as [[probe]]")
    return value


_ENTRY: dict[str, Callable[[Any], Any]] = {"name": _name, "timeout": _duration, "stall": _duration, "cards": _cards}
_TOP: dict[str, Callable[[Any], Any]] = {
    "target": _target,
    "timeout": _duration,
    "stall": _duration,
    "history": _path,
    "require_baseline": _switch,
    "keep": _count,
    **dict.fromkeys(("probe", "pytest", "command", "known_failure"), _tables),
}
