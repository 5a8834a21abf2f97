"""tt-triage, which names the stuck core after a hang that no watcher saw."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from devrun import terminal
from devrun.protocol import versions
from devrun.protocol.lease import Lease
from devrun.results.folder import RunFolder
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop
from devrun.targets.base import Readiness

_LIMIT_S = 120
_ROOT_VARIABLES = ("TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME")


def run(
    loop: Loop, folder: RunFolder, lease: Lease, python: str, environ: Mapping[str, str], roots: Sequence[Path]
) -> str:
    """Only after a hang, and only on a card: it halts the cores for good. Returns its output."""
    program = _find(python, environ, roots)
    if not program:
        lease.actions.append("tt-triage was not found, so it named no core; see `devrun doctor`")
        return ""
    port = environ["TT_METAL_INSPECTOR_RPC_SERVER_ADDRESS"].rpartition(":")[2]
    argv = [*program, "--disable-progress", "--disable-colors", f"--inspector-rpc-port={port}"]
    # Wide, so that its tables do not fold the kernels' names.
    status, output = capture(loop, argv, _LIMIT_S, env={**environ, "COLUMNS": "400"}, keep=lease.descriptors)
    folder.add_evidence("tt-triage.txt", output)
    # It exits 0 whatever its checks find.
    if status is None:
        lease.actions.append(f"tt-triage was cut off after {_LIMIT_S} s")
    elif status:
        words = " ".join(" ".join(terminal.plain(output).strip().splitlines()[-4:]).split())[-300:]
        lease.actions.append(f"tt-triage could not run (status {status}): {words}; see `devrun doctor`")
    return output


def readiness(loop: Loop, python: str, environ: Mapping[str, str], ttnn_folder: Path | None) -> Readiness:
    """For `devrun doctor`. It reads tt-triage's own list of requirements, which ttnn does not install."""
    roots = [Path.cwd(), *(Path(environ[name]) for name in _ROOT_VARIABLES if environ.get(name))]
    program = _find(python, environ, roots + ([ttnn_folder, ttnn_folder.parent.parent] if ttnn_folder else []))
    loss = "a hang without --watcher will name no core"
    if not program:
        return Readiness(
            "tt-triage", False, f"not found, so {loss}", "upgrade ttnn, or set TT_METAL_HOME to a checkout"
        )
    script = Path(os.path.normpath(program[-1]))
    lists = (script.with_name("requirements.txt"), script.parent / "triage/requirements.txt")
    requirements = next((path for path in lists if path.is_file()), None)
    if len(program) == 1 or not requirements:
        return Readiness("tt-triage", True, f"{script}; what it needs was not checked")
    wanted = dict(re.findall(r"(?m)^(\w[\w-]*)(?:==([\w.]+))?", requirements.read_text(errors="replace")))
    found = versions.packages(loop, python, environ, *wanted) if wanted else {}
    installed = {name: package.version for name, package in (found or {}).items()}
    lacking = [name for name in wanted if not installed.get(name)]
    # The only version that it insists on.
    if (exalens := wanted.get("tt-exalens")) and installed.get("tt-exalens") not in (None, exalens):
        lacking.append(f"tt-exalens {exalens} in place of {installed['tt-exalens']}")
    detail = f"it needs {', '.join(lacking)}, so {loss}" if lacking else str(script)
    return Readiness(
        "tt-triage", not lacking, detail, shlex.join([python, "-m", "pip", "install", "-r", str(requirements)])
    )


def _find(python: str, environ: Mapping[str, str], roots: Sequence[Path]) -> list[str]:
    if found := shutil.which("tt-triage", path=environ.get("PATH")):
        return [found]
    # In a checkout, or in the wheel beside the ttnn package.
    scripts = (root / name for root in roots for name in ("tools/tt-triage.py", "../triage/triage.py"))
    script = next((script for script in scripts if os.access(script, os.R_OK)), None)
    return [python, str(script)] if script else []
