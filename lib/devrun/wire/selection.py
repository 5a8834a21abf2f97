"""Which of its cases a command is to run. It is a file, since ten thousand node ids fit on no command line."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.wire.rows import Row

VARIABLE = "DEVRUN_SELECTION"


class Selection(NamedTuple):
    """Whoever gives one goes on after a case that ends the command, and so wants a row for every case."""

    done: Sequence[Row] = ()
    """From the command's earlier starts. These cases are left out, and still count for its last words."""
    only: Sequence[str] | None = None
    """For pytest: these tests, and no others."""
    lists: bool = False
    """For pytest: name the tests, and run none."""
    hunt: str | None = None
    """For a probe: the socket from which it takes its cases."""

    def write(self, path: Path) -> str:
        path.write_text(json.dumps(self))
        return str(path)

    @classmethod
    def given(cls) -> Selection | None:
        path = os.environ.get(VARIABLE)
        return cls(*json.loads(Path(path).read_bytes())) if path else None
