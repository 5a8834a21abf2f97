"""Picks the command, and turns errors into messages and exit statuses."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import os
import re
import shlex
import shutil
import signal
import sys
from types import ModuleType
from typing import NoReturn

from devrun import settings, terminal
from devrun.cli.parser import Parser
from devrun.errors import OWN_ERROR_STATUS, UserError, did_you_mean
from devrun.supervise.loop import Interrupted

COMMANDS = {
    "bringup": "the ladder: small with the watcher, full size, timing, gate",
    "hunt": "find the smallest case that fails, and its rule",
    "triage": "say what went wrong and what to do next",
    "gate": "judge results against history",
    "bisect": "find the commit that brought a failure or a slowdown",
    "suite": "run the nightly job",
    "report": "write HTML, Markdown, JUnit or a bug report",
    "status": "show who holds which card, and its state",
    "reset": "recover a card",
    "doctor": "say what is missing here and how to fix it",
    "drill": "hang a kernel on purpose and show that the protocol works",
    "completion": "print a completion script for a shell",
}


def load(name: str) -> ModuleType:
    return importlib.import_module(f"devrun.cli.{name}")


def parser_for(name: str) -> Parser:
    module = load(name)
    parser = Parser("devrun" if name == "run" else f"devrun {name}", module.__doc__)
    module.add_arguments(parser)
    return parser


def _pick_command(words: list[str]) -> tuple[str, list[str]]:
    """The command's name and its arguments. Options may also stand before the name."""
    if words[:1] == ["help"]:
        return _pick_command([*words[1:2], "--help"])
    for index, word in enumerate(words):
        if word == "--":
            break
        before = words[index - 1] if index else ""
        is_value = bool(re.fullmatch(r"--?[a-z][a-z_-]*", before, re.IGNORECASE)) and before != "--json"
        if before in map(settings.flag, settings.SWITCHES):
            is_value = word not in COMMANDS and ("--" in words or not word[:1].isalpha())
        if word.startswith("-") or is_value:
            continue
        if word in COMMANDS:
            return word, words[:index] + words[index + 1 :]
        raise UserError(f"'{word}' is not a devrun command; {_what_was_meant(words[:index], words[index:])}")
    return "run", words


def _what_was_meant(options: list[str], rest: list[str]) -> str:
    def line(*command: str) -> str:
        return f"{terminal.program()} {shlex.join([*options, *command])}"

    word = rest[0]
    if word == "run":
        return f"to run a program, write {line(*rest[1:]) if '--' in rest else line('--', *rest[1:])}"
    if word.endswith(".py"):
        return f"to run it, write {line('--', 'python', *rest)}"
    if word.startswith("python") or "/" in word:
        return f"to run it, write {line('--', *rest)}"
    nearest = did_you_mean(word, [*COMMANDS, "--help", "--version"])
    return f"{nearest} (to run the program, write {line('--', *rest)})" if shutil.which(word) else nearest


def main(words: list[str]) -> int:
    module = None
    try:
        name, arguments = _pick_command(words)
        module = load(name)
        return int(module.run(parser_for(name).parse(arguments)))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Interrupted as interruption:
        return 128 + interruption.received.number
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        with contextlib.suppress(OSError):
            terminal.say(f"error: {error}")
    except Exception:
        # A bug in devrun must not look like the command's own failure.
        sys.excepthook(*sys.exc_info())
    return int(getattr(module, "ERROR_STATUS", OWN_ERROR_STATUS))


def entry() -> NoReturn:
    # A closed stdin, stdout or stderr would be taken by the next file opened, and the command would write into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching the imported modules for cycles, as they load and again at the exit, was a tenth of a short run.
    gc.set_threshold(50_000)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
