"""The `card` target: the user's own Python and ttnn, on hardware."""

from __future__ import annotations

from devrun.errors import Unavailable
from devrun.settings import Settings
from devrun.targets.base import Launch, Readiness, Site
from devrun.targets.card import devices


def prepare(site: Site) -> Launch:
    for variable, target in (("TT_METAL_SIMULATOR", "sim"), ("TT_METAL_MOCK_CLUSTER_DESC_PATH", "dry")):
        if site.environ.get(variable):
            raise Unavailable(f"{variable} is set, so ttnn would not use the card; unset it, or use --target {target}")
    return Launch(site.python)


def readiness(_: Settings) -> list[Readiness]:
    cards = devices.discover()
    if not cards:
        return [Readiness("card", False, devices.why_no_card(), "install tt-kmd, or use --target sim, dry or emu")]
    cure = "check dmesg and power-cycle the host; in a container, pass the device in"
    return [Readiness(str(card), not card.problem, card.problem or card.board or "present", cure) for card in cards]
