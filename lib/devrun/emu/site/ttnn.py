"""With this folder on the import path, `import ttnn` gives devrun's emulation."""

import sys

from devrun.emu import api, host
from devrun.emu.strict import at_users_line


def _report(kind, error, traceback, otherwise=sys.excepthook):  # type: ignore[no-untyped-def]
    if line := at_users_line(error):
        print(line, file=sys.stderr)
    else:
        otherwise(kind, error, traceback)


sys.excepthook = _report
sys.modules[__name__] = api
sys.modules.update({f"{__name__}.{name}": module for name, module in host.MODULES.items()})  # type: ignore[misc]
