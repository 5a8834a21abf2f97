"""ttnn.max_pool2d against torch, with a space for `devrun hunt`."""

import torch

from devrun.probe import Input, Probe, Trial

import ttnn

CHANNELS = 32


def setup(device, case):
    h, w = case["h"], case["w"]
    window = {name: [case[name]] * 2 for name in ("kernel_size", "stride", "padding", "dilation")}

    def kernel(x):
        pooled = ttnn.max_pool2d(x, batch_size=1, input_h=h, input_w=w, channels=CHANNELS, **window)
        return ttnn.to_memory_config(pooled, ttnn.DRAM_MEMORY_CONFIG)

    def model(x):
        pooled = torch.nn.functional.max_pool2d(torch.tensor(x).view(h, w, CHANNELS).permute(2, 0, 1), **window)
        return pooled.permute(1, 2, 0).reshape(1, 1, -1, CHANNELS)

    return Trial([Input((1, 1, h * w, CHANNELS), layout=ttnn.ROW_MAJOR_LAYOUT)], kernel, model)


def window_fits(case):
    return case["dilation"] * (case["kernel_size"] - 1) < min(case["h"], case["w"])


Probe(
    lambda args: [{"h": 8, "w": 8, "kernel_size": 3, "stride": 2, "padding": 1, "dilation": 1}],
    setup,
    device_options={"l1_small_size": 16384},
    space={
        "h": range(4, 13),
        "w": range(4, 13),
        "kernel_size": [2, 3],
        "stride": [1, 2],
        "padding": [0, 1],
        "dilation": [1, 2],
    },
    where=window_fits,
).main()
