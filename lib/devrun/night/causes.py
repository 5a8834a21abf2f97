"""Which problems have a common cause."""

from __future__ import annotations

from devrun.night.model import Problem


def common_cause(problem: Problem) -> tuple[object, ...] | None:
    """Equal for the gate's findings that began together, as those of one commit do. None for any other problem.

    Where it is not known when they began, it is equal for those of one case.
    """
    if not problem.kind.is_from_gate:
        return None
    if problem.last_good is None:
        return problem.case_key
    # By commit where there is one, since each shard of a night has a name of its own.
    return tuple(night and (night.commit or night.name) for night in (problem.last_good, problem.since))
