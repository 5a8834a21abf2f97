"""tt-triage, which names the stuck core after a hang that no watcher saw."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from devrun.protocol.lease import Lease
from devrun.results.folder import RunFolder
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop

_LIMIT_S = 120


def run(
    loop: Loop, folder: RunFolder, lease: Lease, python: str, environ: Mapping[str, str], roots: Sequence[Path]
) -> str:
    """Only after a hang, and only on a card: it halts the cores for good. Returns its output."""
    program = find(python, environ, roots)
    if not program:
        return ""
    port = environ["TT_METAL_INSPECTOR_RPC_SERVER_ADDRESS"].rpartition(":")[2]
    argv = [*program, "--disable-progress", "--disable-colors", f"--inspector-rpc-port={port}"]
    # Wide, so that its tables do not fold the kernels' names.
    output = capture(loop, argv, _LIMIT_S, env={**environ, "COLUMNS": "400"}, keep=lease.descriptors).output
    folder.add_evidence("tt-triage.txt", output)
    return output


def find(python: str, environ: Mapping[str, str], roots: Sequence[Path]) -> list[str]:
    if found := shutil.which("tt-triage", path=environ.get("PATH")):
        return [found]
    # In a checkout, or in the wheel beside the ttnn package.
    scripts = (root / name for root in roots for name in ("tools/tt-triage.py", "../triage/triage.py"))
    script = next((script for script in scripts if os.access(script, os.R_OK)), None)
    return [python, str(script)] if script else []
