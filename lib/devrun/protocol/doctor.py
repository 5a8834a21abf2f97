"""What the protocol needs from a machine, checked without opening a card or installing anything."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from devrun import targets
from devrun.protocol import environment, stacks
from devrun.settings import TARGETS, Settings
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop
from devrun.targets.base import Readiness
from devrun.targets.card import devices, marks, status, tools

_LIMIT_S = 30


class Examination(NamedTuple):
    target: str
    needed: list[Readiness]
    """For a run on the target."""
    optional: list[Readiness]

    @property
    def ready(self) -> bool:
        return all(check.ok for check in self.needed)

    @property
    def verdict(self) -> str:
        place = targets.NOT_HARDWARE.get(self.target, "the card")
        missing = ", ".join(check.subject for check in self.needed if not check.ok)
        return f"Not ready to run on {place}: {missing}." if missing else f"Ready to run on {place}."


def examine(settings: Settings) -> Examination:
    target = targets.resolve(settings.target)
    needed = [*targets.load(target).readiness(), _writable("log folder", settings.log_dir, "--log-dir")]
    with Loop() as loop:
        if target == "card" and devices.discover():
            needed += _card_needs(loop, settings)
        optional = [_stacks(loop)]
    optional += [check for name in TARGETS if name != target for check in targets.load(name).readiness()]
    return Examination(target, needed, optional)


def _card_needs(loop: Loop, settings: Settings) -> list[Readiness]:
    state_dir = _writable("state folder", marks.state_folder(settings.state_dir), "--state-dir")
    checks = [state_dir, _ttnn(loop, settings)]
    if not settings.reset_cmd:
        program = tools.reset_argv(devices.discover())[0]
        found = shutil.which(program)
        cure = f"install {program}, or give --reset-cmd"
        checks.append(Readiness("reset", bool(found), found or f"{program} is not on PATH", cure))
    for card in status.survey(settings.state_dir, None)["cards"] if state_dir.ok else []:
        if card["state"] == "quarantined":
            cure = f"devrun reset --device {card['address']}"
            checks.append(Readiness(card["address"], False, f"quarantined: {card['cause']}", cure))
    return checks


def _ttnn(loop: Loop, settings: Settings) -> Readiness:
    python = environment.find_python(settings.python) or environment.interpreter_of([], os.environ)
    # Found and not imported, since importing ttnn may reach for the card.
    code = "import importlib.util as u; print(*(n for n in ('ttnn', 'torch', 'numpy') if not u.find_spec(n)))"
    returncode, missing = capture(loop, [python, "-c", code], _LIMIT_S, env=environment.users_own())
    ok = returncode == 0 and not missing.strip()
    detail = f"found by {python}" if ok else f"{python} lacks {missing.strip()}"
    return Readiness("ttnn", ok, detail, "activate tt-metal's environment, or give --python")


def _stacks(loop: Loop) -> Readiness:
    """Has py-spy read a process of ours, as it would a hung one."""
    code = "import os, subprocess, sys; sys.exit(subprocess.call([sys.argv[1], 'dump', '--pid', str(os.getpid())]))"
    returncode, output = capture(loop, [sys.executable, "-c", code, stacks.py_spy()], _LIMIT_S)
    if returncode == 0:
        return Readiness("stacks", True, "py-spy can read a hung process")
    cure = "set kernel.yama.ptrace_scope to 1 or less; in Docker, add --cap-add SYS_PTRACE"
    return Readiness("stacks", False, f"a hang will have no native stack: {output.strip()[-200:]}", cure)


def _writable(subject: str, folder: Path, option: str) -> Readiness:
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    ok = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return Readiness(subject, ok, str(folder) if ok else f"cannot write in {nearest}", f"give another {option}")
