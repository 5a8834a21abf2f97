"""What a probe tells its supervisor: one JSON datagram per event, on the socket that `DEVRUN_EVENTS` names.

A socket with a path, unlike an inherited descriptor, still works under launchers that close descriptors.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

SOCKET_VARIABLE = "DEVRUN_EVENTS"
ARTIFACTS_VARIABLE = "DEVRUN_ARTIFACTS"
"""A folder, not yet created, inside the run folder, for the tensors and pictures of failing cases."""
BOARD_VARIABLE = "DEVRUN_CARD_TYPE"
"""The type of the cards held, or --board, so that a probe's rows and the supervisor's name it alike."""
VARIANT_VARIABLE = "DEVRUN_VARIANT"
"""The `target_variant` of rows. Empty for a target as devrun installs it."""
CALLS_VARIABLE = "DEVRUN_SAVED_CALLS"
"""A scratch folder, not yet created, for the scripts and inputs that make one op's call again."""
MAX_EVENT_BYTES = 200_000
"""Just under what Linux lets a datagram hold by default."""
_HEARD_WITHIN_S = 5


class ProbeImported(NamedTuple):
    """Sent before the script imports ttnn, which logs as it loads."""


class ProbeStarted(NamedTuple):
    probe: str
    seed: int
    versions: dict[str, str]


class CasePlanned(NamedTuple):
    """Sent for each selected case before the first one runs, so that cases never reached are known."""

    case: str


class CaseStarted(NamedTuple):
    case: str
    params: dict[str, Any]


class StepStarted(NamedTuple):
    step: str


class WaitStarted(NamedTuple):
    """The process is about to wait for the device. Sent again, it restarts the clock."""

    what: str
    operations: int
    """How many device operations the wait may cover: each is allowed `--stall` seconds."""


class WaitEnded(NamedTuple):
    pass


class CaseEnded(NamedTuple):
    row: dict[str, Any]


class PytestStarted(NamedTuple):
    """What it takes to run one of its tests alone."""

    arguments: list[str]
    paths: list[str]
    """Those of the arguments that say where the tests are."""
    root: str
    """The folder that node ids count from, as seen from the working folder."""


class TestsPlanned(NamedTuple):
    """Some of them. There may be more than one event can hold."""

    node_ids: list[str]


class TestStarted(NamedTuple):
    node_id: str
    params: dict[str, Any]


class TestEnded(NamedTuple):
    pass


class TestReported(NamedTuple):
    """Sent once for each test, by the process that pytest reports it in."""

    row: dict[str, Any]
    seconds: float | None


class DispatchTimedOut(NamedTuple):
    """Sent by the runtime's timeout hook, while the process that timed out is still alive."""


class SimulatorStopped(NamedTuple):
    """Sent for the built-in simulator, just before the process that uses it is aborted."""

    reason: str
    illegal: bool
    """It takes what a kernel did to be wrong on a card too. Otherwise it has met a limit of its own."""


class InnerRunWentWrong(NamedTuple):
    """Sent by a devrun or a pytest inside a run, which leave marks and resets to it."""

    verdict: str
    reason: str
    needs_reset: bool


class OpStarted(NamedTuple):
    """An op that is being checked is about to run, and all earlier work on the device has finished."""

    op: str
    arguments: str
    python_lines: list[str]
    """The user's frames, innermost first."""
    saved_as: str | None
    """The stem of its script and its inputs, in the folder that `CALLS_VARIABLE` names."""
    saved_bytes: int = 0
    """The length of its inputs. What follows them in their file is left from earlier calls."""


class OpEnded(NamedTuple):
    op: str
    python_line: str | None
    answer: str
    """`right`, `wrong` or `not judged`."""
    text: str
    """What is wrong and where, or why it was not judged."""
    share: float | None = None
    """Its error as a share of its bound."""
    relative_error: float | None = None
    by_golden_function: bool = False


Event = (
    ProbeImported
    | ProbeStarted
    | CasePlanned
    | CaseStarted
    | StepStarted
    | WaitStarted
    | WaitEnded
    | CaseEnded
    | PytestStarted
    | TestsPlanned
    | TestStarted
    | TestEnded
    | TestReported
    | DispatchTimedOut
    | SimulatorStopped
    | InnerRunWentWrong
    | OpStarted
    | OpEnded
)
_BY_NAME = {kind.__name__: kind for kind in Event.__args__}


def send(event: Event) -> bool:
    """Tell the supervisor, and return whether there was one. A probe must also run without it, and outlive it."""
    path = os.environ.get(SOCKET_VARIABLE)
    if path:
        message = json.dumps([type(event).__name__, os.getpid(), event], default=str).encode()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            if isinstance(event, CaseStarted):
                return _send_and_wait(channel, message, path)
            return channel.sendto(message, path) > 0
    return False


def _send_and_wait(channel: socket.socket, message: bytes, path: str) -> bool:
    """A case may take the host down, so it starts only once that, and the row before it, are on disk."""
    ours, theirs = socket.socketpair()
    ours.settimeout(_HEARD_WITHIN_S)
    try:
        with ours, theirs:
            channel.sendto(message, path)
            # The supervisor drops this descriptor when it gets to it, which is after everything sent earlier.
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, theirs.fileno().to_bytes(4, sys.byteorder))
            channel.sendmsg([b"null"], [rights], 0, path)
            theirs.close()
            ours.recv(1)
        return channel.sendto(b"null", path) > 0
    except ConnectionError:
        # So does a supervisor that dies. Its guardian is about to end us, and had better not find us in a kernel.
        time.sleep(_HEARD_WITHIN_S)
        return False


def decode(message: bytes) -> tuple[int, Event] | None:
    """The sender's process id and its event, or None for anything else."""
    try:
        name, pid, fields = json.loads(message)
        return int(pid), _BY_NAME[name](*fields)
    except (ValueError, TypeError, KeyError):
        return None


@contextlib.contextmanager
def device_wait(what: str, operations: int = 1) -> Iterator[None]:
    """Announce a wait for the device. Keep host work outside it, or slow host code is called a hang."""
    if not _under_python_debugger():
        send(WaitStarted(what, operations))
    try:
        yield
    finally:
        send(WaitEnded())


def _under_python_debugger() -> bool:
    # Not just any trace function: a coverage tool has one too.
    stepper = getattr(sys.gettrace(), "__self__", None)
    return "pydevd" in sys.modules or hasattr(stepper, "set_continue")
