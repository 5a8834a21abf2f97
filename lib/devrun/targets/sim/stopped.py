"""Says why the simulator has stopped. The arguments are its exit status and the id of the process that used it.

Its output is on stdin, and its last line is the reason.
"""

import contextlib
import os
import signal
import sys
import textwrap
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

from devrun.wire import events, simulator

_LONGEST_REASON = 300


def main(status: int, host: int) -> None:
    output = sys.stdin.buffer.read().decode(errors="replace")
    # The shell gives a signal as 128 more than its number.
    reason = f"it was killed by signal {status - 128}" if status > 128 else output.rpartition("\n")[2]
    reason = textwrap.shorten(reason, _LONGEST_REASON)
    folder = Path(os.environ.get("TT_METAL_LOGS_PATH") or os.environ["TT_METAL_HOME"])
    with contextlib.suppress(OSError), (folder / "simulator.log").open("a") as log:
        print(f"{output}\nthe simulator stopped: {reason}", file=log)
    if status != 128 + signal.SIGTERM:  # which is how devrun ends what a healthy command has left running
        events.send(events.SimulatorStopped(reason, illegal=status == simulator.ILLEGAL_STATUS))
    with Path(f"/proc/{host}/fd/2").open("a") as stderr:
        print(f"devrun: the simulator stopped: {reason}", file=stderr)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
