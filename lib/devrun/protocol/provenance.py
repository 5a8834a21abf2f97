"""What run.json says about where and how a run began. Run folders get passed around, so it holds no secrets."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from devrun import __version__
from devrun.protocol import environment
from devrun.results.record import Run
from devrun.results.secrets import Secrets, is_secret_name
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop

_RUNTIME = ("TT_", "TTNN_", "ARCH_NAME", "MESH_DEVICE", "OMP_NUM_THREADS")
_SCHEDULER = ("CI", "GITHUB_RUN_ID", "GITHUB_REF_NAME", "SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID")
_GIT_LIMIT_S = 5
_commits: dict[Path, str | None] = {}


def opening_record(run_id: str, command: Sequence[str], target: str, secrets: Secrets) -> Run:
    system, users = os.uname(), shareable(environment.users_own(), secrets)
    return Run(
        id=run_id,
        command=secrets.hide_command(command),
        cwd=str(Path.cwd()),
        target=target,
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        host=system.nodename,
        load=[round(load, 2) for load in os.getloadavg()],
        versions={"devrun": __version__, "devrun_python": sys.version.split()[0], "linux": system.release},
        env=users,
        user_env={name: value for name, value in users.items() if name not in _SCHEDULER},
    )


def commit(loop: Loop) -> str | None:
    """Asked once in a process and its forks: for a suite, git would otherwise be a third of the cost of each job."""
    here = Path.cwd()
    if here not in _commits and in_git_checkout(here):
        returncode, output = capture(loop, ["git", "rev-parse", "--verify", "--quiet", "HEAD"], _GIT_LIMIT_S)
        _commits[here] = output.split()[-1] if returncode == 0 and output else None
    return _commits.get(here)


def forget_commit() -> None:
    """For whoever checks out another one."""
    _commits.clear()


def commits_between(loop: Loop, good: str, bad: str) -> list[str]:
    """Newest first, each as a short hash and a subject. Nothing if this checkout does not have both."""
    if not re.fullmatch(r"[0-9a-f]+\.\.[0-9a-f]+", span := f"{good}..{bad}"):  # they come from stored files
        return []
    argv = ["git", "log", "--no-color", "--no-show-signature", "--format=%h %s", span, "--"]
    returncode, output = capture(loop, argv, _GIT_LIMIT_S)
    return Secrets(os.environ).hide_in(output.splitlines()) if returncode == 0 else []


def in_git_checkout(here: Path) -> bool:
    return any(os.access(folder / ".git", os.F_OK) for folder in (here, *here.parents))


def shareable(environ: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    return {
        name: secrets.hide(value)
        for name, value in sorted(environ.items())
        if (name.startswith(_RUNTIME) or name in _SCHEDULER) and not is_secret_name(name)
    }
