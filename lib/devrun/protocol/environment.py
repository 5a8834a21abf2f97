"""The environment that a command starts in. Variables that the user set are kept."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import devrun
from devrun.errors import UserError
from devrun.protocol.workspace import Workspace
from devrun.settings import Settings
from devrun.targets.base import Launch

_CHANGES_VARIABLE = "DEVRUN_CHANGES"
HOOK_VARIABLE = "TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"
LOGS_VARIABLE = "TT_METAL_LOGS_PATH"
_LONGEST_EVIDENCE_S = 300
_HOSTS_MEET_WITHIN_S = 60


def users_own() -> dict[str, str]:
    """Our environment without what an outer devrun put there, which must not pass for the user's choice."""
    environ = dict(os.environ)
    for name, (before, after) in json.loads(environ.pop(_CHANGES_VARIABLE, "{}")).items():
        if environ.get(name) == after:
            _assign(environ, name, before)
    return environ


def find_python(name: str | None) -> str | None:
    """The interpreter that --python names. Links stay unresolved, since a virtual environment is one."""
    if name is None:
        return None
    found = shutil.which(name, path=users_own().get("PATH"))
    if not found:
        raise UserError(f"--python: {name} is not a program that can be run")
    return str(Path(found).absolute())


def interpreter_of(command: Sequence[str], environ: Mapping[str, str]) -> str:
    """The Python whose ttnn the command uses, as far as one can tell: the health check needs it too."""
    named = (word for word in command[:8] if Path(word).name.rstrip("0123456789.") == "python")
    beside = [str(Path(word).with_name("python")) for word in command[:1] if "/" in word and Path(word).name]
    found = (shutil.which(name, path=environ.get("PATH")) for name in (*named, *beside, "python", "python3"))
    return next(filter(None, found), "python3")


def for_target(user: Mapping[str, str], launch: Launch, workspace: Workspace) -> dict[str, str]:
    """Enough to open the target's device: for the command, and for the health check."""
    environ = {
        "TT_METAL_CACHE": str(workspace.kept / "kernels"),
        LOGS_VARIABLE: str(workspace.scratch),
        "TT_METAL_INSPECTOR_RPC_SERVER_ADDRESS": f"localhost:{_free_port()}",
        # Or the last lines before a hang would die with the process, in its buffer.
        "PYTHONUNBUFFERED": "1",
        # The watcher aborts the process too quickly for a stack to be read from outside.
        "PYTHONFAULTHANDLER": "1",
        **launch.defaults,
        **user,
    }
    for name, value in launch.required.items():
        _assign(environ, name, value)
    try:
        paths = _search_paths(launch, workspace.launch)
    except OSError:  # a full or read-only home folder
        workspace.launch = workspace.scratch / "launch"
        paths = _search_paths(launch, workspace.launch)
    for name, first in paths.items():
        _prepend(environ, name, first)
    return environ


def _search_paths(launch: Launch, folder: Path) -> dict[str, str]:
    paths = {"PYTHONPATH": os.pathsep.join(map(str, [*launch.import_path, _lone_package(folder / "path")]))}
    if launch.python:
        paths["PATH"] = str(_launchers(folder / "bin", Path(launch.python), paths["PYTHONPATH"]))
    return paths


def watchdog_defaults(
    command: Sequence[str], settings: Settings, stall_s: float, workspace: Workspace
) -> dict[str, str]:
    defaults = {}
    if stall_s:
        path = str(workspace.launch / "path")
        code = f"import sys; sys.path.append({path!r}); from devrun.wire.hook import main; main()"
        hook = [sys.executable, "-I", "-S", "-c", code, f"{_LONGEST_EVIDENCE_S + settings.hold:.0f}"]
        # Between hosts the runtime also takes this as the time in which they must agree on the fabric's topology.
        least_s = _HOSTS_MEET_WITHIN_S if _spans_hosts(command) else 0
        defaults["TT_METAL_OPERATION_TIMEOUT_SECONDS"] = f"{max(stall_s, least_s):g}"
        defaults[HOOK_VARIABLE] = shlex.join(hook)
    if settings.watcher:
        # The runtime reads only the leading integer, so 0.5 would mean no pause at all.
        milliseconds = max(1, round(settings.watcher * 1000))
        defaults["TT_METAL_WATCHER"] = f"{milliseconds}ms" if milliseconds % 1000 else str(milliseconds // 1000)
        # Keep the log across a second open; keep kernels small enough to fit; never wait for ENTER. Under the
        # watcher the fabric's Ethernet kernels can fail to fit or to link, on boards that are healthy.
        defaults |= dict.fromkeys(
            (f"TT_METAL_WATCHER_{name}" for name in ("APPEND", "NOINLINE", "DISABLE_PAUSE", "DISABLE_ETH")), "1"
        )
    return defaults


def runs_a_wrapper_script(command: Sequence[str]) -> bool:
    """tt-metal's own look for the watcher's log under the working folder, so it has to stay there."""
    return not _programs(command).isdisjoint(("run_safe_pytest.sh", "tt-probe.sh"))


def runs_pytest(command: Sequence[str]) -> bool:
    return not _programs(command).isdisjoint(("pytest", "py.test"))


def without_resets(environ: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """A PATH whose tt-smi passes on everything but a reset.

    tt-metal's conftest.py resets "its" card after each test that fails. On a mock or a simulator that is somebody
    else's, and on a card tt-smi may take the number for another one's.
    """
    if not (real := shutil.which("tt-smi", path=environ.get("PATH"))):
        return {}
    guard = workspace.launch / "no-reset" / "tt-smi"
    guard.parent.mkdir(exist_ok=True)
    refusal = "echo 'devrun: tt-smi was not run: this command may not reset cards, which others may be using' >&2"
    check = f"for word; do case $word in -r* | -*reset*) {refusal}; exit 1 ;; esac; done"
    _keep(guard, f'#!/bin/sh\n{check}\nexec {shlex.quote(real)} "$@"\n')
    guard.chmod(0o755)
    return {"PATH": f"{guard.parent}{os.pathsep}{environ.get('PATH', os.defpath)}"}


def _spans_hosts(command: Sequence[str]) -> bool:
    is_one_rank = "TT_MESH_HOST_RANK" in os.environ or os.environ.get("OMPI_COMM_WORLD_SIZE", "1") != "1"
    return is_one_rank or not _programs(command).isdisjoint(("tt-run", "ttrun.py", "mpirun", "mpiexec", "mpirun-ulfm"))


def _programs(command: Sequence[str]) -> set[str]:
    """What may be a program's name, also inside a shell line."""
    return {word.rpartition("/")[2] for line in command for word in line.split()}


def with_changes_noted(environ: Mapping[str, str], user: Mapping[str, str]) -> dict[str, str]:
    """Adds the note that `users_own` reads in a devrun further in."""
    names = sorted(environ.keys() | user.keys())
    changes = {name: (user.get(name), environ.get(name)) for name in names if user.get(name) != environ.get(name)}
    return {**environ, _CHANGES_VARIABLE: json.dumps(changes)}


def _assign(environ: dict[str, str], name: str, value: str | None) -> None:
    if value is None:
        environ.pop(name, None)
    else:
        environ[name] = value


def _prepend(environ: dict[str, str], name: str, first: str) -> None:
    rest = environ.get(name, os.defpath if name == "PATH" else "")
    environ[name] = f"{first}{os.pathsep}{rest}" if rest else first


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _lone_package(folder: Path) -> Path:
    """A folder from which devrun, and nothing else of our environment, can be imported."""
    # Found by pytest as an installed plugin. PYTEST_PLUGINS would break a pytest that has lost our PYTHONPATH.
    plugin = folder / "devrun_watchdog-0.dist-info"
    plugin.mkdir(parents=True, exist_ok=True)
    _keep(plugin / "METADATA", "Metadata-Version: 2.1\nName: devrun-watchdog\nVersion: 0\n")
    _keep(plugin / "entry_points.txt", "[pytest11]\ndevrun = devrun.pytest_plugin\n")
    (folder / "devrun").unlink(missing_ok=True)
    (folder / "devrun").symlink_to(Path(devrun.__file__).parent)
    return folder


def _launchers(folder: Path, python: Path, import_path: str) -> Path:
    """Scripts, not links: a link to a virtual environment's interpreter would leave that environment."""
    folder.mkdir(exist_ok=True)
    ours = shlex.quote(import_path)
    # The import path is put back for a command such as `env PYTHONPATH=src python ...`.
    start = (
        f'#!/bin/sh\ncase ":$PYTHONPATH:" in *:{ours}:*) ;; '
        f"*) export PYTHONPATH={ours}${{PYTHONPATH:+:$PYTHONPATH}} ;; esac\nexec {shlex.quote(str(python))}"
    )
    programs = {"python": "", "python3": ""}
    if python.with_name("pytest").exists() or python == Path(sys.executable):
        programs["pytest"] = " -m pytest"
    else:
        (folder / "pytest").unlink(missing_ok=True)
    for name, arguments in programs.items():
        _keep(folder / name, f'{start}{arguments} "$@"\n')
        (folder / name).chmod(0o755)
    return folder


def _keep(path: Path, text: str) -> None:
    """The last run's file is mostly right already, and on some disks freeing its block takes milliseconds."""
    if not (path.exists() and path.read_bytes() == os.fsencode(text)):
        path.write_bytes(os.fsencode(text))
