"""The folders that one run has to itself."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from pathlib import Path

from devrun.errors import Unavailable
from devrun.targets.base import user_cache
from devrun.wire.files import try_lock

_LONGEST_PARENT = 60
"""A socket's whole path must fit in 108 bytes."""


class Workspace:
    """`scratch` is new and goes with the run. `kept` passes from run to run, so that kernels stay compiled."""

    def __init__(self, target: str) -> None:
        self.scratch = new_scratch()
        self.descriptors: list[int] = []
        try:
            self.kept = self._take_free_slot(user_cache() / "workspaces" / target)
        except (OSError, RuntimeError):  # no home folder, or a full or read-only one
            self.kept = self.scratch
        self.launch = self.kept / "launch"
        """For the few files through which the command finds devrun and its Python."""

    def remove_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def close(self) -> None:
        self.remove_scratch()
        for descriptor in self.descriptors:
            os.close(descriptor)

    def _take_free_slot(self, parent: Path) -> Path:
        for number in itertools.count():
            slot = parent / str(number)
            slot.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(slot / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            if try_lock(descriptor):
                self.descriptors.append(descriptor)
                break
            os.close(descriptor)
        return slot


def new_scratch() -> Path:
    parents = [parent for parent in (os.environ.get("TMPDIR"), "/tmp", "/dev/shm") if parent]
    for parent in parents:
        scratch = Path(parent, f"devrun-{os.urandom(6).hex()}").absolute()
        if len(bytes(scratch.parent)) <= _LONGEST_PARENT:
            with contextlib.suppress(OSError):
                scratch.mkdir(mode=0o700)
                return scratch
    raise Unavailable(f"cannot make a scratch folder in any of {', '.join(parents)}")
