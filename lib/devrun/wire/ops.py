"""What both sides say about the check of each op."""

from collections.abc import Mapping
from enum import Enum

GOLDEN_TOLERANCE = 0.05
GOLDEN_TEST = f"within {GOLDEN_TOLERANCE:.0%} of each value plus {GOLDEN_TOLERANCE:.0%} of their root mean square"
"""The looser test, for an op that has only ttnn's golden function to be held to."""


class OpAnswer(str, Enum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_JUDGED = "not judged"


def by_count(counts: Mapping[str, int]) -> str:
    """Such as `ttnn.sort (3), ttnn.topk (1)`."""
    return ", ".join(f"{name} ({counts[name]:,})" for name in sorted(counts, key=lambda name: -counts[name]))
