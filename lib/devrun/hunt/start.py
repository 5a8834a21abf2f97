"""One start of the probe under the hang protocol. It is a process of its own, since a run needs the main thread."""

import pickle
import signal
import sys

from devrun.protocol.run import execute
from devrun.supervise import linux

if __name__ == "__main__":
    linux.die_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    command, settings, folder, selection = pickle.load(sys.stdin.buffer)
    execute(command, settings, folder=folder, selection=selection)
