"""Opening the device, for scripts that use the ops without the probe harness."""

from typing import Any

import ttnn


def open_device(device_id: int = 0, **options: Any) -> ttnn.MeshDevice:
    """`ttnn.open_device`, with the program cache on: traces need it, and older releases start without it."""
    device = ttnn.open_device(device_id=device_id, **options)
    device.enable_program_cache()
    return device


def close_device(device: ttnn.MeshDevice) -> None:
    ttnn.close_device(device)
