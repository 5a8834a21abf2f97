"""The commits between two ends, and sums over their ancestors and descendants in time that grows with their number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Span = tuple[int, int]

BEFORE_ALL, GOOD_END = 0, 1
"""Positions. The first is no commit: it stands for all that is older than the others."""


class CommitGraph:
    """Commits by position, parents first and the bad end last. Here a commit is among its own ancestors."""

    def __init__(self, parents: Mapping[str, Sequence[str]], good: str, bad: str) -> None:
        """`parents` has the commits that lead to `bad` and not to `good`."""
        inside = _branch_by_branch(parents, bad)
        forks = dict.fromkeys(one for commit in inside for one in parents[commit] if one not in parents and one != good)
        self.commits = ["", good, *forks, *inside]
        self.first_candidate = len(self.commits) - len(inside)
        """Before it come the good end and the older commits at which branches start. They are run, but not blamed."""
        self.position = {commit: number for number, commit in enumerate(self.commits)}
        self.parents = [[], [BEFORE_ALL]]
        # In this order a commit's ancestors are a few unbroken spans, where a matrix would take gigabytes.
        spans: list[list[Span]] = [[(0, 1)], [(0, 2)]]
        for number, commit in enumerate(self.commits[2:], 2):
            self.parents.append([self.position[parent] for parent in parents.get(commit, ())] or [BEFORE_ALL])
            spans.append(_joined([(number, number + 1), *(span for one in self.parents[-1] for span in spans[one])]))
        counts = [len(each) for each in spans]
        self._owners, self._firsts = np.repeat(np.arange(len(spans)), counts), np.cumsum([0, *counts[:-1]])
        self._starts, self._ends = np.array([span for each in spans for span in each]).T

    def __len__(self) -> int:
        return len(self.commits)

    def without_older_branches(self) -> CommitGraph:
        """Only the commits that descend from the good end."""
        kept = self.sum_over_ancestors((np.arange(len(self)) == GOOD_END).astype(float)) > 0
        parents = {
            self.commits[number]: [self.commits[parent] for parent in self.parents[number] if kept[parent]]
            for number in np.flatnonzero(kept)[1:].tolist()
        }
        return CommitGraph(parents, self.commits[GOOD_END], self.commits[-1])

    def sum_over_ancestors(self, values: Floats) -> Floats:
        """`values` has a row for each commit."""
        running = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        sums = running[self._ends] - running[self._starts]
        return sums if len(sums) == len(self) else np.add.reduceat(sums, self._firsts, axis=0)

    def sum_over_descendants(self, values: Floats) -> Floats:
        """Exact for whole numbers."""
        weights, size = values[self._owners], len(self) + 1
        changes = np.bincount(self._starts, weights, size) - np.bincount(self._ends, weights, size)
        return np.cumsum(changes, dtype=np.float64)[:-1]


def _branch_by_branch(parents: Mapping[str, Sequence[str]], tip: str) -> list[str]:
    order, seen, path = [], {tip}, [(tip, iter(parents[tip]))]
    while path:
        commit, rest = path[-1]
        if parent := next((one for one in rest if one in parents and one not in seen), None):
            seen.add(parent)
            path.append((parent, iter(parents[parent])))
        else:
            order.append(commit)
            path.pop()
    return order


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
