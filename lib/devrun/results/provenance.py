"""What run.json says about where and how a run began. Run folders get passed around, so it holds no secrets."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from devrun import __version__
from devrun.results.record import SCHEMA, RunRecord, Verdict
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop

_ALLOWED = re.compile(
    r"TT_\w+|TTNN_\w+|ARCH_NAME|MESH_DEVICE|OMP_NUM_THREADS|CI|GITHUB_(RUN_ID|REF_NAME)|SLURM_(JOB_ID|ARRAY_TASK_ID)"
)
# Whole words of a name, so that --max-tokens is not taken for a secret.
_SECRET_NAME = re.compile(
    r"(?i)(^|[_-])(token|secrets?|passw(or)?d|pass|(api|access|private)?key|credentials?|auth|cookie)($|[_-])"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")
_HIDDEN = "***"
_commits: dict[Path, str | None] = {}


def opening_record(run_id: str, command: Sequence[str], target: str) -> RunRecord:
    system = os.uname()
    return RunRecord(
        schema=SCHEMA,
        id=run_id,
        command=without_secrets(command),
        cwd=str(Path.cwd()),
        target=target,
        verdict=Verdict.RUNNING.value,
        exit_code=None,
        duration_s=None,
        findings=[],
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        host=system.nodename,
        load=[round(load, 2) for load in os.getloadavg()],
        versions={"devrun": __version__, "devrun_python": sys.version.split()[0], "linux": system.release},
        cards=[],
    )


def commit(loop: Loop) -> str | None:
    """Asked once in a process and its forks: for a suite, git would otherwise be a third of the cost of each job."""
    here = Path.cwd()
    if here not in _commits and in_git_checkout(here):
        returncode, output = capture(loop, ["git", "rev-parse", "--verify", "--quiet", "HEAD"], 5)
        _commits[here] = output.split()[-1] if returncode == 0 and output else None
    return _commits.get(here)


def in_git_checkout(here: Path) -> bool:
    return any(os.access(folder / ".git", os.F_OK) for folder in (here, *here.parents))


def shareable(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        name: _URL_PASSWORD.sub(f"{_HIDDEN}@", value)
        for name, value in sorted(environ.items())
        if _ALLOWED.fullmatch(name) and not _SECRET_NAME.search(name)
    }


def without_secrets(command: Sequence[str]) -> list[str]:
    """Hides the value in `HF_TOKEN=...`, `--password ...` and `https://user:...@host`, also inside a shell line."""
    words = []
    for before, word in zip(["", *command], command, strict=False):
        follows_secret_flag = re.fullmatch(r"--[\w-]+", before) and _SECRET_NAME.search(before)
        if follows_secret_flag and not word.startswith("-"):
            words.append(_HIDDEN)
        else:
            hidden = re.sub(r"""(?<![\w-])([\w-]+)=("[^"]*"|'[^']*'|\S+)""", _hide_assignment, word)
            words.append(_URL_PASSWORD.sub(f"{_HIDDEN}@", hidden))
    return words


def _hide_assignment(match: re.Match[str]) -> str:
    return f"{match[1]}={_HIDDEN}" if _SECRET_NAME.search(match[1]) else match[0]
