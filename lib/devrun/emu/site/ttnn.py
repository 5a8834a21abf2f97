"""With this folder on the import path, `import ttnn` gives devrun's emulation."""

import sys

from devrun.emu import api

sys.modules[__name__] = api
