"""A finding: one thing that went wrong, where, and what to do next."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple


class Kind(str, Enum):
    HANG = "hang"
    ASSERT = "assert"
    NOC = "noc"
    STACK_OVERFLOW = "stack_overflow"
    DISPATCH_TIMEOUT = "dispatch_timeout"
    L1_OVERFLOW = "l1_overflow"
    DRAM_OVERFLOW = "dram_overflow"
    TRACE = "trace"
    COMPILE = "compile"
    DEVICE_INIT = "device_init"
    CONTENTION = "contention"
    OTHER = "other"


FAULTS = frozenset({Kind.ASSERT, Kind.NOC, Kind.STACK_OVERFLOW})
"""What the watcher catches in a kernel. These are wrong even in a run that exits 0."""


class Place(NamedTuple):
    """A core, in logical coordinates."""

    device: int | None
    x: int
    y: int


class Finding(NamedTuple):
    """A field is None where the text does not say."""

    kind: Kind
    explanation: str
    next_step: str = ""
    reset: bool = False
    """Whether the card needs a reset before its next use."""
    device: int | None = None
    core: tuple[int, int] | None = None
    """Always logical. Coordinates of another system appear in the explanation only."""
    core_type: str | None = None
    """`worker`, `ethernet` or `dram`: each has a logical grid of its own."""
    risc: str | None = None
    waypoint: str | None = None
    kernel: str | None = None
    cores: tuple[Place, ...] = ()
    """Every core in this state, on all devices, `core` included."""
    grid: tuple[int, int] | None = None
    """Columns and rows of worker cores."""
    evidence: str | None = None
    """The words of the log that the finding rests on."""

    def to_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "kind": self.kind.value,
            "core": list(self.core) if self.core else None,
            "cores": [list(place) for place in self.cores],
            "grid": list(self.grid) if self.grid else None,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Finding:
        """Read a stored finding. A field that is missing or malformed is unknown, and an unknown kind is `other`."""

        def field(key: str, expected: type) -> Any:
            return data.get(key) if type(data.get(key)) is expected else None

        places = [item for item in field("cores", list) or () if isinstance(item, list) and _pair(item[1:])]
        return cls(
            kind=next((kind for kind in Kind if kind.value == data.get("kind")), Kind.OTHER),
            explanation=field("explanation", str) or "",
            next_step=field("next_step", str) or "",
            reset=data.get("reset") is True,
            device=field("device", int),
            core=_pair(data.get("core")),
            cores=tuple(Place(device if type(device) is int else None, x, y) for device, x, y in places),
            grid=_pair(data.get("grid")),
            **{key: field(key, str) for key in ("core_type", "risc", "waypoint", "kernel", "evidence")},
        )


def _pair(value: object) -> tuple[int, int] | None:
    if isinstance(value, list) and len(value) == 2 and all(type(item) is int and item >= 0 for item in value):
        return value[0], value[1]
    return None


def reset_advised(findings: Iterable[Finding]) -> bool:
    return any(finding.reset for finding in findings)


def rank(findings: Iterable[Finding]) -> list[Finding]:
    """Merge accounts of the same event and put the most important first. Equals keep the order given."""
    merged: list[Finding] = []
    for finding in findings:
        index = next((index for index, known in enumerate(merged) if _same_event(known, finding)), None)
        if index is None:
            merged.append(finding)
        else:
            merged[index] = _merge(merged[index], finding)
    # A core that a fault has halted also stands still, which is no second event.
    halted = {(f.core_type, place) for f in merged if f.kind in (Kind.ASSERT, Kind.NOC) for place in f.cores}
    echoes = [f for f in merged if f.kind is Kind.HANG and f.cores and halted >= {(f.core_type, p) for p in f.cores}]
    return sorted((finding for finding in merged if finding not in echoes), key=_importance)


# A stopped kernel leaves others waiting, the host's wait for those times out, and the next open of the card fails.
_CAUSAL_ORDER = {
    Kind.ASSERT: 0,
    Kind.NOC: 0,
    Kind.STACK_OVERFLOW: 1,
    Kind.HANG: 2,
    Kind.DISPATCH_TIMEOUT: 3,
    Kind.CONTENTION: 5,
    Kind.OTHER: 6,
}
_HOST_ERROR = 4


def _importance(finding: Finding) -> int:
    if finding.kind is Kind.OTHER and finding.reset:
        return 0  # the watcher stopped the device over corrupt memory or a lost link
    return _CAUSAL_ORDER.get(finding.kind, _HOST_ERROR)


_LOCATION = ("device", "core", "core_type", "risc", "waypoint", "kernel")


def _same_event(a: Finding, b: Finding) -> bool:
    if a.kind is not b.kind:
        return False
    if a.kind is Kind.HANG and a.cores and b.cores:
        # Two sources may blame different processors of a core, and it is still one stuck core.
        return a.core_type == b.core_type and (a.cores[0] in b.cores or b.cores[0] in a.cores)
    if a.kind is Kind.COMPILE and a.risc and b.risc:
        return _agree(a.kernel, b.kernel)  # a compute kernel is built three times, and fails three times
    if a.kind in FAULTS or a.kind is Kind.HANG:
        return all(_agree(getattr(a, name), getattr(b, name)) for name in _LOCATION)
    return a.explanation == b.explanation


def _agree(a: object, b: object) -> bool:
    return a is None or b is None or a == b


def _merge(first: Finding, second: Finding) -> Finding:
    """The fuller account, with its gaps filled from the other."""
    best, other = sorted((first, second), key=lambda finding: [getattr(finding, n) for n in _LOCATION].count(None))
    gaps = ["device", "core", "core_type", "grid", "evidence"]
    if _agree(best.risc, other.risc):
        gaps += ["risc", "waypoint", "kernel"]
    return best._replace(
        reset=best.reset or other.reset,
        cores=tuple(dict.fromkeys(best.cores + other.cores)),
        **{name: getattr(other, name) for name in gaps if getattr(best, name) is None},
    )
