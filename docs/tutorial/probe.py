"""The op against its exact result, with the shapes that it should work for."""

from devrun.probe import Input, Probe, Trial
from ops import negate


def setup(device, case):
    return Trial(inputs=[Input((case["rows"], case["columns"]))], kernel=negate, model=lambda x: -x)


space = {"rows": range(32, 129, 32), "columns": range(32, 129, 32)}
Probe(lambda args: [{"rows": 64, "columns": 64}], setup, space=space).main()
