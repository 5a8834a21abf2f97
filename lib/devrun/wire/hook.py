"""The runtime's dispatch-timeout hook. Its one argument is a limit in seconds.

The runtime blocks until the hook returns, which keeps the hung process alive while the supervisor collects
evidence. The supervisor then ends both; the limit is for the case that it is gone.
"""

import sys
import time

from devrun.wire import events


def main() -> None:
    if events.send(events.DispatchTimedOut()):
        time.sleep(float(sys.argv[1]))
