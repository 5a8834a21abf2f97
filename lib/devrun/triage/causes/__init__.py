"""From one look at the stuck cores to the kernels that hold the others up."""

from __future__ import annotations

from devrun.results.finding import Finding, Kind, Place, SourceLine
from devrun.triage import waypoints
from devrun.triage.causes import source, words
from devrun.triage.causes.chains import Chain, Graph, Node
from devrun.triage.causes.source import ReadSource
from devrun.triage.suspects import MAX_GROUPS
from devrun.wire.cores import CoreState


def explain(cores: list[CoreState], read: ReadSource) -> list[Finding]:
    """One finding for each cause, however many cores share it or wait for it. The best explained comes first."""
    by_cause: dict[object, list[Chain]] = {}
    for chain in Graph(source.completed(cores, read)).chains():
        blamed = chain.blamed.processor
        cause = chain.end, chain.blamed.core.type, blamed.kernel, blamed.risc, source.own_frame(blamed.stack)
        by_cause.setdefault(cause, []).append(chain)
    groups = sorted(by_cause.values(), key=lambda chains: (_is_a_guess(chains), chains[0].end, len(chains)))
    kernels = tuple(dict.fromkeys(each.kernel for core in cores for each in core.processors if each.kernel))
    return [_finding(chains, kernels) for chains in groups[:MAX_GROUPS]]


def _is_a_guess(chains: list[Chain]) -> bool:
    return not any(chain.is_sure or chain.astray for chain in chains)


def _finding(chains: list[Chain], kernels: tuple[str, ...]) -> Finding:
    # The longest tells the most, and one that stays on a core is the easiest to read.
    chain = max(chains, key=lambda each: (each.is_sure, _steps_at_home(each)))
    blamed = chain.blamed
    functions = [frame.function for frame in blamed.processor.stack]
    return Finding(
        Kind.HANG,
        "\n".join(words.sentences(chain)),
        words.advice(chain),
        reset=True,
        device=blamed.core.device,
        core=(blamed.core.x, blamed.core.y),
        core_type=blamed.core.type,
        risc=blamed.processor.risc,
        # A compute kernel's waits pass no waypoint.
        waypoint=None if blamed.is_compute or blamed.processor.finished else waypoints.implied(functions),
        kernel=blamed.processor.kernel,
        cores=tuple(dict.fromkeys(_place(each.blamed) for each in (chain, *chains))),
        explains=tuple(dict.fromkeys(_place(link.node) for each in chains for link in each.links)),
        lines=tuple(SourceLine(frame.file, frame.line) for frame in words.frames(chain)),
        kernels=kernels,
    )


def _steps_at_home(chain: Chain) -> tuple[int, int]:
    return sum(link.node.core is chain.blamed.core for link in chain.links), -len(chain.links)


def _place(node: Node) -> Place:
    return Place(node.core.device, node.core.x, node.core.y)
