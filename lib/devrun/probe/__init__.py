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

Importing this package does not import ttnn, so `compare` works anywhere.
"""

from typing import Any

from devrun.emu.fallback import offer_emulation
from devrun.probe.command import Probe
from devrun.probe.comparison import Comparison, compare
from devrun.probe.declaration import Baseline, Case, Check, Input, Outcome, Trial, integers, negative, normal
from devrun.probe.graph import Footprint, footprint
from devrun.probe.pieces import Array

__all__ = [
    "Array",
    "Baseline",
    "Case",
    "Check",
    "Comparison",
    "Footprint",
    "Input",
    "Outcome",
    "Probe",
    "Trial",
    "compare",
    "footprint",
    "integers",
    "negative",
    "normal",
    "read",
]

offer_emulation()


def read(tensor: Any) -> Array:
    """A ttnn tensor's values in its logical shape, as a numpy array of float32 or of integers."""
    from devrun.probe import tensors

    return tensors.read(tensor)
