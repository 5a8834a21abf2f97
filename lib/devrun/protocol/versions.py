"""The versions of ttnn and tt-smi, which are read without importing the one or letting the other near a card."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop
from devrun.targets.card import devices
from devrun.targets.card.devices import Card

TTNN_WITH_ADDRESSES = "0.67.0"
TT_SMI_WITH_ADDRESSES = "4.2.0"
DRIVER_WITH_HOLDERS = "2.5.0"
_TTNN_WITH_NUMBERS = "0.65.0"
_OLDEST_REAL_TTNN = "0.50.0"  # a checkout without its tags calls itself 0.0.0 or 0.1
_LIMIT_S = 30
_LOOK_UP = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json
def package(name):
    spec, version = importlib.util.find_spec(name.replace("-", "_")), None
    if spec or name != "ttnn":
        from importlib import metadata
        version = next((found.version for found in metadata.distributions(name=name)), None)
    return {"origin": spec and (spec.origin or ""), "version": version}
print("\\n" + json.dumps({name: package(name) for name in sys.argv[1:]}))
"""


class InstalledPackage(NamedTuple):
    origin: str | None
    """The file of the module of that name, if there is one."""
    version: str | None

    @property
    def folder(self) -> Path | None:
        return Path(self.origin).parent if self.origin else None


def is_older(version: str | None, than: str) -> bool:
    """False for a version that is not known."""
    found = _numbers(version or "")
    return bool(found) and found < _numbers(than)


def packages(loop: Loop, python: str, environ: Mapping[str, str], *names: str) -> dict[str, InstalledPackage] | None:
    """None if that Python does not run."""
    output = capture(loop, [python, "-c", _LOOK_UP, *names], _LIMIT_S, env=environ).output
    answer = next((line for line in output.splitlines() if line.startswith(f'{{"{names[0]}"')), "")
    try:
        return {name: InstalledPackage(**fields) for name, fields in json.loads(answer).items()}
    except (ValueError, TypeError):
        return None


def tt_smi(loop: Loop, environ: Mapping[str, str]) -> str | None:
    returncode, output = capture(loop, ["tt-smi", "--version"], _LIMIT_S, env=environ)
    found = re.findall(r"(?m)^(?:tt.smi )?v?(\d+\.\d+\S*)$", output)
    return found[-1] if found and returncode == 0 else None


def why_tt_smi_cannot_reset(version: str | None) -> str | None:
    if not is_older(version, TT_SMI_WITH_ADDRESSES):
        return None
    return f"tt-smi {version} takes no PCI addresses; upgrade it to {TT_SMI_WITH_ADDRESSES} or later"


def visible_devices(cards: Sequence[Card], ttnn_version: str | None) -> str | None:
    """The value of TT_VISIBLE_DEVICES that shows this ttnn these cards and no other. None is to leave it unset."""
    if is_older(ttnn_version, _OLDEST_REAL_TTNN) or not is_older(ttnn_version, TTNN_WITH_ADDRESSES):
        return devices.addresses(cards)
    # An old ttnn reads an address as the number 0, and so opens /dev/tenstorrent/0.
    if devices.are_all_usable_ones(cards):
        return None
    # It takes a number for that of /dev, where newer tools in the same run count in address order.
    numbers = [card.number for card in devices.discover() if not card.problem]
    if numbers == list(range(len(numbers))) and not is_older(ttnn_version, _TTNN_WITH_NUMBERS):
        return ",".join(str(card.number) for card in cards)
    raise Unavailable(
        f"ttnn {ttnn_version} cannot be kept to {devices.names(cards)} on this host, and would open another card; "
        f"upgrade it to {TTNN_WITH_ADDRESSES} or later, name another with --python, or use every card"
    )


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", version)
    return tuple(int(part or 0) for part in found.groups()) if found else ()
