"""ttnn.add against the exact sum."""

from devrun.probe import Input, Probe, Trial

import ttnn


def cases(args):
    shapes = [(32, 64), (7, 33)] if args.small else [(4096, 512)]
    return [{"shape": shape} for shape in shapes]


def setup(device, case):
    return Trial(
        inputs=[Input(case["shape"]), Input(case["shape"])],
        kernel=ttnn.add,
        model=lambda a, b: a + b,
        bound="auto",  # what the ops that the kernel calls may lose
    )


Probe(cases, setup).main()
