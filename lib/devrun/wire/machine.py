"""Whether this machine has a Tenstorrent device. Both sides ask, so that neither emulates where a card is."""

import contextlib
import os
from pathlib import Path

_PCI_VENDOR = "0x1e52"


def system_path(path: str) -> Path:
    """`path` under `DEVRUN_SYSROOT`, which lets the card target run without a card."""
    return Path(os.environ.get("DEVRUN_SYSROOT") or "/").absolute() / path.lstrip("/")


def pci_devices() -> list[Path]:
    """The sysfs folders of Tenstorrent PCI devices, whether or not a driver has taken them."""
    found = []
    for device in sorted(system_path("/sys/bus/pci/devices").glob("*")):
        with contextlib.suppress(OSError):
            if (device / "vendor").read_text().strip().lower() == _PCI_VENDOR:
                found.append(device)
    return found


def has_tenstorrent_device() -> bool:
    """True for a driver or a PCI device, usable or not."""
    traces = ("/dev/tenstorrent", "/proc/driver/tenstorrent", "/sys/class/tenstorrent", "/sys/module/tenstorrent")
    return any(system_path(trace).exists() for trace in traces) or bool(pci_devices())
