"""The kernels of a run that went wrong: their sources, and after a hang the one that holds up the others."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from devrun.errors import UserError
from devrun.results import schema
from devrun.results.finding import Finding
from devrun.results.folder import EVIDENCE, RunFolder
from devrun.supervise.loop import Loop
from devrun.triage import causes, dumps, tt_triage
from devrun.triage.logs import read_end
from devrun.wire import simulator
from devrun.wire.cores import CoreState

_SOURCE_BYTES = 1 << 20
_SOURCE_SUFFIXES = (".cpp", ".cc", ".c", ".hpp", ".h", ".inl")
_SNAPSHOT_LIMIT_S = 30


class Kernels:
    def __init__(self, folder: RunFolder, roots: Sequence[Path]) -> None:
        """A relative path counts from the first of `roots` that has it."""
        self._folder, self._roots = folder, roots
        self._kept: dict[Path, str] = {}

    def causes_on_simulator(self, loop: Loop, environ: Mapping[str, str], pids: Iterable[int]) -> list[Finding]:
        """Nothing, unless one of these processes uses the built-in simulator."""
        folder = Path(environ.get("TT_METAL_SIMULATOR", ""))
        found = []
        for pid in (pid for pid in pids if simulator.cycles_file(folder, pid).exists()):
            with contextlib.suppress(OSError, ValueError, UserError):
                found += causes.explain(self._snapshot(loop, folder, pid), self._read)
        return found

    def causes_by_tt_triage(self, report: str, kernel_names: Path) -> list[Finding]:
        """The runtime lists its kernels in that file with the watcher off too."""
        return tt_triage.read(report, self._read, dumps.read_name_list(read_end(kernel_names)))

    def with_sources_kept(self, finding: Finding) -> Finding:
        for kernel in filter(None, (finding.kernel, *finding.kernels)):
            self._keep(kernel)
        return replace(finding, lines=tuple(line._replace(kept=self._keep(line.file)) for line in finding.lines))

    def _snapshot(self, loop: Loop, folder: Path, pid: int) -> list[CoreState]:
        request = simulator.snapshot_request(folder, pid)
        request.touch()
        loop.wait(lambda: not request.exists(), _SNAPSHOT_LIMIT_S, tick_s=0.05)
        answer = simulator.snapshot_file(folder, pid).read_text()
        self._folder.add_evidence("cores.json", answer)
        return schema.build(list[CoreState], schema.parse(answer.encode(), simulator.SNAPSHOT_SCHEMA, "")["cores"], "")

    def _find(self, name: str) -> Path | None:
        # Source files only: the name comes from a log, and a run folder gets passed around.
        paths = (root / name for root in self._roots if name.endswith(_SOURCE_SUFFIXES))
        with contextlib.suppress(OSError, ValueError):
            return next((path.resolve() for path in paths if path.is_file()), None)
        return None

    def _read(self, name: str) -> str | None:
        data = _start_of(self._find(name))
        return None if data is None else data.decode(errors="replace")

    def _keep(self, name: str) -> str | None:
        """Where its copy is in the run folder. Ops often give their kernels the same names."""
        path = self._find(name)
        if path and path not in self._kept and (data := _start_of(path)) is not None:
            base = Path(name).name
            self._kept[path] = f"{len(self._kept) + 1}.{base}" if base in self._kept.values() else base
            self._folder.add_evidence(f"kernels/{self._kept[path]}", data, [path])
        return f"{EVIDENCE}/kernels/{self._kept[path]}" if path in self._kept else None


def _start_of(path: Path | None) -> bytes | None:
    if path:
        with contextlib.suppress(OSError), path.open("rb") as file:
            return file.read(_SOURCE_BYTES)
    return None
