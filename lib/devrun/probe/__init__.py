"""The harness for probes. A probe declares its cases, inputs, device call and model, and gets every check and flag.

    import numpy as np
    from devrun.probe import Input, Probe, Trial
    import ttnn

    def cases(args):
        return [{"shape": shape} for shape in ([(32, 64), (7, 33)] if args.small else [(4096, 512)])]

    def setup(device, case):
        return Trial(inputs=[Input(case["shape"])] * 2, kernel=ttnn.maximum, model=np.maximum)

    if __name__ == "__main__":
        Probe(cases, setup).main()

Each name is loaded when it is first used. So `compare` works without ttnn, and the health check can report a Python
that has no torch instead of dying of it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from devrun.emu.fallback import offer_emulation

if TYPE_CHECKING:
    from devrun.probe.case_run import TrialOptions as TrialOptions
    from devrun.probe.command import Probe as Probe
    from devrun.probe.declaration import *  # noqa: F403
    from devrun.probe.graph import Footprint as Footprint
    from devrun.probe.graph import footprint as footprint
    from devrun.probe.tensors import read as read
    from devrun.probe.tensors import read_chips as read_chips
    from devrun.probe.trial import run_trial as run_trial
    from devrun.reference.chunks import Array as Array
    from devrun.reference.comparison import Comparison as Comparison
    from devrun.reference.comparison import compare as compare

_EXPORTS = {
    "probe.command": ["Probe"],
    "probe.trial": ["run_trial"],
    "probe.case_run": ["TrialOptions"],
    "reference.comparison": ["Comparison", "compare"],
    "probe.declaration": [
        "Baseline",
        "Case",
        "Check",
        "Input",
        "Outcome",
        "Sharded",
        "Trial",
        "integers",
        "negative",
        "normal",
    ],
    "probe.graph": ["Footprint", "footprint"],
    "reference.chunks": ["Array"],
    "probe.tensors": ["read", "read_chips"],
}
__all__ = [name for names in _EXPORTS.values() for name in names]

offer_emulation()


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"devrun.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
