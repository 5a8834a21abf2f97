"""What both sides need to know about this machine's Tenstorrent devices, and about the health check between them."""

import contextlib
import enum
import math
import os
from pathlib import Path

_PCI_VENDOR = "0x1e52"
CARDS_VARIABLE = "DEVRUN_CARDS"
"""The addresses that a reset or a health check is meant for."""
CHECK_STATE_VARIABLE = "DEVRUN_CHECK_STATE_FILE"
"""Where the health check keeps its CheckState. Its status cannot serve: Python exits 1 for reasons of its own."""

DEVICE_TROUBLE = (
    r"TIMEOUT: device timeout|Timeout \(\d+ ms\) waiting for physical cores|Memory barrier timed out"
    r"|should be reset|should reset the board|NOC\d appears hung|failed to initialize FW|Chip initialization failed"
    r"|Timed out after waiting .{1,40} ARC|Timeout waiting for ARC|DRAM training .{0,20}timed out"
    r"|Timed out while waiting for active ethernet core|Timeout waiting for Ethernet core service"
    r"|ETH training timed out(?!.*Continuing)|Timed out waiting for ETH heartbeat|Fabric Router Sync: Timeout"
    r"|Watcher (?:detected|stopped) .{0,40}device"
)
"""A pattern for the errors that come from a device. The runtime raises the same RuntimeError for the host's."""


class CheckState(str, enum.Enum):
    """How far the health check has come."""

    ON_DEVICE = "on device"
    ON_LINKS = "on links"
    """Every core has passed."""
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    BAD_LINKS = "unhealthy links"
    NOT_JUDGED = "not judged"


def system_path(path: str) -> Path:
    """`path` under `DEVRUN_SYSROOT`, which lets the card target run without a card."""
    return Path(os.environ.get("DEVRUN_SYSROOT") or "/").absolute() / path.lstrip("/")


def read_system_file(path: str) -> str:
    # Any attribute may be absent, and those of a hung card fail to read.
    with contextlib.suppress(OSError):
        return system_path(path).read_text(errors="replace").strip()
    return ""


def free_memory() -> float:
    """Bytes that the host can give without swapping, and no more than a container's limit. Infinite if unknown."""
    kilobytes = read_system_file("/proc/meminfo").partition("MemAvailable:")[2].split()[:1]
    limit = read_system_file("/sys/fs/cgroup/memory.max")
    return min(int(kilobytes[0]) * 1024 if kilobytes else math.inf, int(limit) if limit.isdecimal() else math.inf)


def pci_devices() -> list[Path]:
    """The sysfs folders of Tenstorrent PCI devices, whether or not a driver has taken them."""
    found = []
    for device in sorted(system_path("/sys/bus/pci/devices").glob("*")):
        with contextlib.suppress(OSError):
            if (device / "vendor").read_text().strip().lower() == _PCI_VENDOR:
                found.append(device)
    return found


def device_numbers() -> dict[str, int]:
    """N of /dev/tenstorrent/N by PCI address, for the devices that the driver has taken."""
    entries = system_path("/sys/bus/pci/devices").glob("*/tenstorrent/tenstorrent!*")
    numbers = {entry.parent.parent.name: entry.name.partition("!")[2] for entry in entries}
    return {address: int(number) for address, number in numbers.items() if number.isdecimal()}


def pids_file(number: int | None) -> str:
    return f"/proc/driver/tenstorrent/{number}/pids"


def pids_with_open(number: int | None) -> set[int]:
    """Whom the driver lists as having the device open. 0 stands for processes in other PID namespaces."""
    return {int(word) for word in read_system_file(pids_file(number)).split() if word.isdecimal()}


def has_tenstorrent_device() -> bool:
    """True for a driver or a PCI device, usable or not. Neither side emulates where this holds."""
    traces = ("/dev/tenstorrent", "/proc/driver/tenstorrent", "/sys/class/tenstorrent", "/sys/module/tenstorrent")
    return any(system_path(trace).exists() for trace in traces) or bool(pci_devices())
