"""Settings: a flag wins over `DEVRUN_<NAME>`, which wins over `[tool.devrun]` in pyproject.toml."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from devrun.errors import UserError, did_you_mean, nearest, why_unreadable
from devrun.wire.machine import has_tenstorrent_device

TARGETS = ("card", "sim", "dry", "emu")
BOARDS = ("n150", "n300", "t3k", "p150")
NO_SFPI = "none"
_COMMAND_TABLES = ("gate", "bisect")
_SECONDS_IN = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SWITCH = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
_LONGEST_S = 366 * 86400


class Settings(NamedTuple):
    timeout: float = 900
    """0 is none."""
    timeout_per_case: bool = False
    """Whether the limit starts again with each case of a probe. The suite sets it; it is no option."""
    stall: float | None = None
    """None is the target's default, 0 is none."""
    grace: float = 5
    watcher: float = 0
    """Seconds between dumps. 0 leaves the watcher as the environment has it."""
    check_ops: bool = False
    keep_going: bool = False
    target: str = "auto"
    python: str | None = None
    simulator: Path | None = None
    sfpi: str | None = None
    """A folder or NO_SFPI. None looks for the release that ttnn names."""
    board: str | None = None
    """None is an n150 that rows do not name."""
    device: str | None = None
    cabled: str = "auto"
    monitors: str = ""
    lock_timeout: float = 3600
    reset_cmd: str | None = None
    health_cmd: str | None = None
    recovery_timeout: float = 600
    state_dir: Path | None = None
    repeat: int = 1
    hold: float = 0
    log_dir: Path = Path("logs")

    def on(self, target: str) -> Settings:
        """With this target, and without the settings that are for others."""
        unused: dict[str, Any] = {name: None for name, users in _TARGETS_THAT_USE.items() if target not in users}
        return self._replace(target=target, **unused)


def duration(text: str) -> float:
    """Seconds, from `90`, `1.5s`, `15m` or `1h30m`."""
    part = r"(\d+(?:\.\d*)?|\.\d+) *(ms|min|s|m|h|d|$) *"
    words = text.strip().lower()
    if len(words) > 40 or not re.fullmatch(f"(?:{part})+", words):
        raise ValueError(f"'{text}' is not a time; write it as 90, 15m or 1h")
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(part, words))
    if seconds > _LONGEST_S:
        raise ValueError(f"'{text}' is more than a year")
    return seconds


def _watcher_interval(text: str) -> float:
    switch = _SWITCH.get(text.strip().lower())
    return duration(text) if switch is None else float(switch)


def _switch(text: str) -> bool:
    if (switch := _SWITCH.get(text.strip().lower())) is None:
        raise ValueError(f"'{text}' is neither on nor off")
    return switch


def _one_of(what: str, known: tuple[str, ...]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if (name := text.strip().lower()) not in known:
            raise ValueError(f"'{text}' is not a {what}; {did_you_mean(name, known)}")
        return name

    return parse


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,8}", text.strip()):
        raise ValueError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def _text(text: str) -> str:
    # An empty --health-cmd would succeed, and an empty --device would mean every card.
    if not text.strip():
        raise ValueError("the value is empty")
    return text


def _path(text: str) -> Path:
    return Path(os.path.expanduser(_text(text)))  # noqa: PTH111 - Path.expanduser raises for an unknown user


def _sfpi(text: str) -> str:
    return NO_SFPI if text.strip().lower() == NO_SFPI else str(_path(text).absolute())


class _Option(NamedTuple):
    parse: Callable[[str], Any]
    metavar: str
    help: str


_OPTIONS = {
    "timeout": _Option(duration, "TIME", "wall limit: 90, 15m, 1h; 0 is none (default: 900)"),
    "stall": _Option(duration, "TIME", "the longest that one device operation may take (default: 30; on sim 300)"),
    "grace": _Option(duration, "TIME", "time between TERM and KILL (default: 5)"),
    "watcher": _Option(_watcher_interval, "SECONDS", "turn the watcher on, dumping this often (default: 1)"),
    "check_ops": _Option(_switch, "on|off", "judge each ttnn op on its own inputs, and name the first wrong one"),
    "keep_going": _Option(_switch, "on|off", "after a hang or a crash, go on at the next test or case; -t is for each"),
    "target": _Option(
        _one_of("target", ("auto", *TARGETS)),
        "NAME",
        "card, sim, dry or emu (default: auto, the card if there is one, else emu)",
    ),
    "python": _Option(_text, "PATH", "the interpreter that `python` means in the command"),
    "simulator": _Option(_path, "PATH", "for sim: a library of Tenstorrent's simulator, such as libttsim_wh.so"),
    "sfpi": _Option(_sfpi, "DIR", "for dry and --simulator: the kernel compiler, or none (default: what ttnn names)"),
    "board": _Option(_one_of("board", BOARDS), "NAME", "for dry and emu: n150, n300, t3k or p150 (default: n150)"),
    "device": _Option(_text, "CARDS", "N of /dev/tenstorrent/N, a PCI address, a list, or any (default: every card)"),
    "cabled": _Option(_text, "GROUPS", "boards that are reset together: auto, none, all, or groups such as 0,1;2,3"),
    "monitors": _Option(_text, "PROGRAMS", "names or pids of programs that only watch a card, besides tt-smi"),
    "lock_timeout": _Option(duration, "TIME", "how long to wait for a busy card; 0 does not wait (default: 1h)"),
    "reset_cmd": _Option(_text, "LINE", "shell line that resets the cards in $DEVRUN_CARDS (default: tt-smi -r)"),
    "health_cmd": _Option(_text, "LINE", "shell line that succeeds if the cards in $DEVRUN_CARDS are healthy"),
    "recovery_timeout": _Option(duration, "TIME", "limit for one reset or health check; 0 is none (default: 10m)"),
    "state_dir": _Option(_path, "DIR", "locks and marks shared by all users (default: /var/tmp/devrun)"),
    "repeat": _Option(_count, "N", "run up to N times and stop at the first bad run"),
    "hold": _Option(duration, "TIME", "after a hang, keep the process and the card this long for a debugger"),
    "log_dir": _Option(_path, "DIR", "where run folders go (default: logs)"),
}
RUN_OPTIONS = tuple(_OPTIONS)
SWITCHES = ("watcher", "check_ops", "keep_going")
"""Their flags need no value."""
_TARGETS_THAT_USE = {"simulator": ("sim",), "sfpi": ("dry", "sim"), "board": ("dry", "emu")}
TARGET_OPTIONS = tuple(_TARGETS_THAT_USE)
CARD_OPTIONS = (
    "device",
    "cabled",
    "monitors",
    "lock_timeout",
    "reset_cmd",
    "health_cmd",
    "recovery_timeout",
    "state_dir",
)


REPRODUCED = ("timeout", "stall", "check_ops", "keep_going", "python", *TARGET_OPTIONS, "device", "repeat")
"""What a reproduce line carries, beside the target and the watcher."""


def changed_options(settings: Settings) -> dict[str, str]:
    """Those of REPRODUCED that are not at their default, by flag."""
    values = {name: value for name in REPRODUCED if (value := getattr(settings, name)) != getattr(Settings(), name)}
    return {flag(name): _as_text(value) for name, value in values.items()}


def _as_text(value: object) -> str:
    return "on" if value is True else f"{value:.10g}" if isinstance(value, float) else str(value)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        option = _OPTIONS[name]
        flags = ["-t", flag(name)] if name == "timeout" else [flag(name)]
        optional_value: dict[str, Any] = {"nargs": "?", "const": "on"} if name in SWITCHES else {}
        parser.add_argument(*flags, metavar=option.metavar, help=option.help, **optional_value)


def resolve(args: argparse.Namespace) -> Settings:
    _refuse_mistyped_variables()
    project, table = _project()
    values = {}
    for name, option in _OPTIONS.items():
        variable = f"DEVRUN_{name.upper()}"
        if (text := getattr(args, name, None)) is not None:
            source = flag(name)
        elif text := os.environ.get(variable):
            source = variable
        elif name in table:
            source = f"{project}: [tool.devrun] {name}"
            if option.metavar in ("LINE", "PATH", "DIR") and not isinstance(table[name], str):
                raise UserError(f"{source}: must be a string")
            text = _project_text(name, table[name], project.parent)
        else:
            continue
        try:
            values[name] = option.parse(text)
        except ValueError as error:
            raise UserError(f"{source}: {error}") from None
    return Settings(**values)


def resolve_for_one_target(args: argparse.Namespace) -> Settings:
    """As `resolve`, and --simulator without --target means sim."""
    chosen = resolve(args)
    if getattr(args, "simulator", None) and (args.target is None or chosen.target == "auto"):
        chosen = chosen._replace(target="sim")
    refuse_unused_flags(args, chosen.target)
    return chosen


def refuse_unused_flags(args: argparse.Namespace, target: str) -> None:
    """Whoever types --board means no card. A variable or pyproject.toml serves many runs, and may go unused."""
    if target == "auto" and has_tenstorrent_device():
        target = "sim" if getattr(args, "simulator", None) else "card"
    for name, users in _TARGETS_THAT_USE.items():
        if getattr(args, name, None) and target not in ("auto", *users):
            raise UserError(f"{flag(name)} has no effect on {target}; give --target {' or '.join(users)}")


def _refuse_mistyped_variables() -> None:
    """DEVRUN_DEVICES would otherwise mean every card. Names that are like no setting belong to others."""
    for variable in os.environ:
        prefix, _, name = variable.lower().partition("_")
        if prefix == "devrun" and (meant := name if name in _OPTIONS else nearest(name, _OPTIONS)):
            right = f"DEVRUN_{meant.upper()}"
            if right not in os.environ:
                raise UserError(f"the variable {variable} is not a setting; did you mean '{right}'?")


def project_table(name: str) -> tuple[Path, dict[str, Any]]:
    """The nearest pyproject.toml, and its `[tool.devrun.<name>]` table."""
    project, table = _project()
    inner = table.get(name, {})
    if not isinstance(inner, dict):
        raise UserError(f"{project}: tool.devrun.{name} must be a table")
    return project, inner


def read_toml(path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path}: {why_unreadable(path, error)}") from None
    except UnicodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None


def _project() -> tuple[Path, dict[str, Any]]:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise UserError("the working folder has been removed; cd to one that exists") from None
    candidates = (folder / "pyproject.toml" for folder in (here, *here.parents))
    path = next((path for path in candidates if os.access(path, os.R_OK)), None)
    if path is None:
        return here / "pyproject.toml", {}
    tools = read_toml(path).get("tool", {})
    table = tools.get("devrun", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UserError(f"{path}: tool.devrun must be a table")
    table = {key.lower().replace("-", "_"): value for key, value in table.items()}
    known = (*_OPTIONS, *_COMMAND_TABLES)
    for key in table:
        if key not in known:
            raise UserError(f"{path}: [tool.devrun] has no key '{key}'; {did_you_mean(key, known)}")
    return path, table


def _project_text(name: str, value: object, folder: Path) -> str:
    """A TOML value as it would be written after its flag. Paths count from the file, not from the working folder."""
    if isinstance(value, list) and name in ("device", "cabled", "monitors"):
        separator = ";" if any(isinstance(item, list) for item in value) else ","
        return separator.join(_project_text(name, item, folder) for item in value)
    text = str(value)
    is_word = (name == "python" and "/" not in text) or (name == "sfpi" and text.lower() == NO_SFPI)
    if text and _OPTIONS[name].metavar in ("PATH", "DIR") and not is_word:
        return str(folder / _path(text))
    return text
