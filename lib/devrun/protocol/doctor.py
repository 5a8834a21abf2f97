"""What the protocol needs from a machine, checked without opening a card or installing anything."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from devrun import targets
from devrun.errors import Unavailable
from devrun.protocol import environment, stacks, tt_triage, versions
from devrun.protocol.versions import InstalledPackage
from devrun.settings import TARGETS, Settings, flag
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop
from devrun.targets.base import Readiness
from devrun.targets.card import boards, broker, devices, marks, status
from devrun.targets.card.locks import check_files

_LIMIT_S = 30


class DoctorReport(NamedTuple):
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


def examine(settings: Settings) -> DoctorReport:
    target = targets.resolve(settings.target)
    needed = [*targets.load(target).readiness(settings), _writable("log folder", settings.log_dir, "--log-dir")]
    with Loop() as loop:
        optional = [_stacks(loop)]
        if target == "card" and devices.discover():
            environ = environment.users_own()
            python = environment.find_python(settings.python) or environment.interpreter_of([], environ)
            packages = versions.packages(loop, python, environ, "ttnn", "torch", "numpy")
            needed += [_driver(), _ttnn(python, packages), *_recovery(loop, settings, environ), *_state(settings)]
            optional.append(tt_triage.readiness(loop, python, environ, packages["ttnn"].folder if packages else None))
    optional += [check for name in TARGETS if name != target for check in targets.load(name).readiness(settings)]
    return DoctorReport(target, needed, optional)


def _driver() -> Readiness:
    name = f"tt-kmd {devices.driver_version() or 'of unknown version'}"
    if all(card.lists_holders for card in devices.discover() if not card.problem):
        return Readiness("driver", True, name)
    detail = f"{name} does not say who has a card open, so no card is reset unasked"
    return Readiness("driver", False, detail, f"upgrade tt-kmd to {versions.DRIVER_WITH_HOLDERS} or later")


def _ttnn(python: str, packages: Mapping[str, InstalledPackage] | None) -> Readiness:
    cure = "activate tt-metal's environment, or give --python"
    if packages is None:
        return Readiness("ttnn", False, f"{python} does not run", cure)
    if missing := [name for name, package in packages.items() if package.origin is None]:
        return Readiness("ttnn", False, f"{python} lacks {' '.join(missing)}", cure)
    version = packages["ttnn"].version
    detail = f"{version or 'a version that is not known'}, found by {python}"
    try:
        for board in boards.by_board([card for card in devices.discover() if not card.problem]):
            versions.visible_devices(board, version)
    except Unavailable:
        cure = f"pip install 'ttnn>={versions.TTNN_WITH_ADDRESSES}', or give --python"
        return Readiness("ttnn", False, f"{detail}, cannot be kept to one card of this host", cure)
    return Readiness("ttnn", True, detail)


def _recovery(loop: Loop, settings: Settings, environ: Mapping[str, str]) -> list[Readiness]:
    health = [_site_line(loop, "health check", settings.health_cmd, "health_cmd")] if settings.health_cmd else []
    if settings.reset_cmd:
        return [_site_line(loop, "reset", settings.reset_cmd, "reset_cmd"), *health]
    program = broker.RESET[0] if broker.runs() else "tt-smi"
    found = shutil.which(program)
    if not found:
        check = Readiness("reset", False, f"{program} is not on PATH", f"install {program}, or give --reset-cmd")
    elif program != "tt-smi":
        check = Readiness("reset", True, f"{found}, since its broker runs")
    else:
        version = versions.tt_smi(loop, environ)
        problem = versions.why_tt_smi_cannot_reset(version) if version else f"`{found} --version` gives no version"
        cure = f"pip install --upgrade 'tt-smi>={versions.TT_SMI_WITH_ADDRESSES}', or give --reset-cmd"
        check = Readiness("reset", not problem, problem or f"tt-smi {version}, {found}", cure)
    return [check, *health]


def _site_line(loop: Loop, subject: str, line: str, option: str) -> Readiness:
    """Its syntax and its first program. The line itself is not run."""
    problem = None
    if capture(loop, ["/bin/sh", "-n", "-c", line], _LIMIT_S).returncode != 0:
        problem = "the shell cannot read the line"
    elif program := re.match(r"\s*([\w./+-]+)(?=\s|;|$)", line):
        look_up = ["/bin/sh", "-c", 'case $0 in */*) test -x "$0";; *) command -v "$0";; esac', program[1]]
        problem = f"{program[1]} cannot be run" if capture(loop, look_up, _LIMIT_S).returncode != 0 else None
    return Readiness(subject, not problem, problem or f"the line of {flag(option)}", f"mend {flag(option)}")


def _state(settings: Settings) -> list[Readiness]:
    folder = marks.state_folder(settings.state_dir)
    check = _writable("state folder", folder, "--state-dir")
    if not check.ok:
        return [check]
    try:
        check_files(folder)
    except Unavailable as error:
        return [Readiness("state folder", False, str(error))]
    checks = [check]
    for card in status.survey(settings._replace(device=None)).cards:
        if card.state == "quarantined":
            cure = f"devrun reset --device {card.record.address}"
            checks.append(Readiness(card.record.address, False, f"quarantined: {card.cause}", cure))
    return checks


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
