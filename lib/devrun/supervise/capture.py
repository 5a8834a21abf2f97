"""Running a helper program under a time limit, with the same care for its tree as for the command's."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from devrun.supervise import guardian
from devrun.supervise.child import Child
from devrun.supervise.loop import Loop
from devrun.supervise.relay import Pipe

_KEPT_BYTES = 4 << 20
_GRACE_S = 1.0


class Captured(NamedTuple):
    returncode: int | None
    """None if the time ran out."""
    output: str
    """Both streams, up to 4 MB."""


def capture(
    loop: Loop,
    argv: Sequence[str],
    limit_s: float,
    *,
    env: Mapping[str, str] = os.environ,
    keep: Sequence[int] = (),
    if_orphaned: Callable[[], None] | None = None,
) -> Captured:
    """A limit of 0 is none."""
    output = bytearray()
    pipe = Pipe(loop, lambda chunk: output.extend(chunk[: _KEPT_BYTES - len(output)]))
    nothing = os.open(os.devnull, os.O_RDONLY)
    streams = {0: nothing, 1: pipe.write_end, 2: pipe.write_end}
    child = Child(loop, guardian.Command(argv, env, streams, _GRACE_S, keep, if_orphaned=if_orphaned))
    os.close(nothing)
    try:
        in_time = loop.wait(lambda: child.returncode is not None, limit_s or math.inf)
    finally:
        child.end()
        pipe.close()
    if child.interruption:
        raise child.interruption
    text = f"{argv[0]}: {child.start_error}" if child.start_error else output.decode(errors="replace")
    return Captured(child.returncode if in_time else None, text)
