"""Which problems have a common cause."""

from __future__ import annotations

from devrun.night.model import Problem


def common_cause(problem: Problem) -> tuple[object, ...] | None:
    """Equal for problems that began together, as those of one commit do: the gate's findings, or the same failure.

    Where it is not known when findings began, it is equal for those of one case. None for a problem that stands alone.
    """
    # By commit where there is one, since each shard of a night has a name of its own.
    began = tuple(night and (night.commit or night.name) for night in (problem.last_good, problem.since))
    if problem.kind.is_from_gate:
        return began if problem.last_good else problem.case_key
    signature = problem.signature
    if signature and (signature.op or signature.kernel):
        return signature, *began
    # A check's name says too little to join two probes, and a bare verdict too little to join anything.
    return (signature, problem.probe, *began) if signature and signature.check else None
