"""Who waits for whom: from a stuck processor to the first that waits for nobody, or round a cycle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from devrun.triage.causes.source import own_frame
from devrun.wire.cores import Buffer, CoreState, Need, ProcessorState, Supply

_LONGEST = 200


class End(IntEnum):
    """Why a chain stops. The lower, the more it says about the cause."""

    NO_SUCH_BUFFER = 1
    BUFFER_TOO_SMALL = 2
    WRONG_CORE = 3
    WRONG_BUFFER = 4
    OVERSHOT = 5
    BUSY = 6
    RETURNED = 7
    CYCLE = 8
    NOBODY = 9
    UNKNOWN = 10


@dataclass(frozen=True, eq=False)
class Node:
    core: CoreState
    processor: ProcessorState

    @property
    def is_compute(self) -> bool:
        return self.processor.risc.startswith("trisc")

    @property
    def returned_idle(self) -> bool:
        """It has returned, and was not seen to push, pop or signal."""
        return self.processor.finished and not any(supply.times for supply in self.processor.supplies)

    @property
    def can_signal(self) -> bool:
        return any(supply.need is Need.SEMAPHORE for supply in self.processor.supplies)

    @property
    def buffer(self) -> Buffer | None:
        wait = self.processor.wait
        index = wait.index if wait and wait.need is not Need.SEMAPHORE else None
        return next((buffer for buffer in self.core.buffers or () if buffer.index == index), None)

    @property
    def value(self) -> int | None:
        """Of the semaphore that it waits for."""
        wait = self.processor.wait
        return next((each.value for each in self.core.semaphores if wait and each.address == wait.index), None)


class Link(NamedTuple):
    node: Node
    is_sure: bool = True
    """Whether the one before is known to wait for this one."""


class Chain(NamedTuple):
    """Each waits for the next. In a cycle, the last is also an earlier one."""

    links: tuple[Link, ...]
    end: End
    astray: Supply | None = None
    """What the last one supplied in the wrong place."""

    @property
    def is_sure(self) -> bool:
        return all(link.is_sure for link in self.links)

    @property
    def blamed(self) -> Node:
        nodes = [link.node for link in self.links]
        if self.end is not End.CYCLE:
            return nodes[-1]
        return min(nodes[nodes.index(nodes[-1]) :], key=_innocence)


class Graph:
    def __init__(self, cores: list[CoreState]) -> None:
        self._on_core = {id(core): [Node(core, processor) for processor in core.processors] for core in cores}
        self._cores = {(core.device, core.x, core.y): core for core in cores if core.type == "worker"}
        # On a full grid, hundreds are alike. One of each kind will do, and a second in case that one is the waiter.
        self._able_to_signal: dict[int | None, dict[object, list[Node]]] = {core.device: {} for core in cores}
        for node in (node for nodes in self._on_core.values() for node in nodes):
            state = node.processor
            # One that waits for a semaphore is usually meant to answer it, even if it lacks the call.
            if node.can_signal or (state.wait and state.wait.need is Need.SEMAPHORE):
                was_seen = any(supply.to for supply in state.supplies)
                kind = node if was_seen else (state.kernel, state.risc, state.finished, own_frame(state.stack))
                self._able_to_signal[node.core.device].setdefault(kind, []).append(node)
        self._signallers: dict[Node, list[Chain | Link]] = {}

    def chains(self) -> Iterator[Chain]:
        for nodes in self._on_core.values():
            for node in dict.fromkeys(self._stuck_part(node) for node in nodes if not node.processor.finished):
                yield self._follow((Link(node),), set())

    def _follow(self, links: tuple[Link, ...], tried: set[Node]) -> Chain:
        node = links[-1].node
        if any(link.node is node for link in links[:-1]):
            return Chain(links, End.CYCLE)
        if end := _own_end(node, len(links)):
            return Chain(links, end)
        tried.add(node)
        cycle = None
        for option in self._options(node):
            if isinstance(option, Chain):
                return option._replace(links=links + option.links)
            # Where several could supply it, one that is held up by something else explains more than a cycle.
            if option.node not in tried or (cycle is None and any(link.node is option.node for link in links)):
                chain = self._follow((*links, option), tried)
                if chain.end is not End.CYCLE or chain.links[-1].node is not node:
                    return chain
                cycle = cycle or chain
        return cycle or Chain(links, End.UNKNOWN if _is_vague(node) else End.NOBODY)

    def _options(self, node: Node) -> list[Chain | Link]:
        """Who could supply it, the likeliest first. A chain is an ending that is already known."""
        wait = node.processor.wait
        assert wait
        if wait.need is not Need.SEMAPHORE:
            return self._on_buffer(node, wait.need, wait.index)
        if node not in self._signallers:
            self._signallers[node] = self._on_semaphore(node, wait.index, wait.amount)
        return self._signallers[node]

    def _on_buffer(self, node: Node, need: Need, index: int | None) -> list[Chain | Link]:
        nodes, buffer = self._on_core[id(node.core)], node.buffer
        known = [each for each in nodes if index is not None and _supplies(each, need, index)]
        known = [each for each in known if any(supply.times for supply in _supplies(each, need, index))] or known
        others = [each for each in nodes if each is not node and not (each.is_compute and node.is_compute)]
        # A call in the kernel's own source counts for more than what a header might hold. And tiles usually go from a
        # reader through the compute kernel to a writer.
        possible = [each for each in others if _may_supply(each, need, index)]
        possible.sort(key=lambda each: (not any(s.stack for s in _may_supply(each, need, index)), not each.is_compute))
        if not known and (idle := next((each for each in possible if each.returned_idle), None)):
            return [Link(idle, is_sure=False)]
        if need is Need.TILES and buffer and not buffer.pushed:
            for each in known or others:
                astray = next((s for s in each.processor.supplies if self._is_never_popped(each, s)), None)
                if astray and (each.processor.finished or (each.buffer and each.buffer.index == astray.index)):
                    return [Chain((Link(each, is_sure=bool(known)),), End.WRONG_BUFFER, astray)]
        suppliers = sorted(known, key=lambda each: each.processor.finished) or possible
        return [Link(self._stuck_part(each, node), is_sure=bool(known)) for each in suppliers[:1]]

    def _is_never_popped(self, node: Node, supply: Supply) -> bool:
        if supply.need is not Need.TILES or supply.index is None:
            return False
        buffer = next((each for each in node.core.buffers or () if each.index == supply.index), None)
        is_pushed = buffer.pushed and not buffer.popped if buffer else supply.times
        return bool(is_pushed) and not any(_supplies(n, Need.ROOM, supply.index) for n in self._on_core[id(node.core)])

    def _on_semaphore(self, node: Node, address: int | None, amount: int | None) -> list[Chain | Link]:
        here = (node.core.x, node.core.y)
        groups = self._able_to_signal[node.core.device].values()
        able = [each for group in groups for each in [other for other in group[:2] if other is not node][:1]]
        sent = {each: _supplies(each, Need.SEMAPHORE, address) if address else [] for each in able}
        times = {each: sum(supply.times for supply in sent[each] if supply.to == here) for each in able}
        known = sorted(filter(times.__getitem__, able), key=times.__getitem__)
        for each in (each for each in able if not times[each]):
            if astray := next((s for s in sent[each] if s.unread and self._is_unexpected(node, s)), None):
                return [Chain((Link(each),), End.WRONG_CORE, astray)]
        if known and times[known[0]] < times[known[-1]]:
            return [Link(known[0])]
        # All that have signalled are level, so either they are all held up, or one more has yet to begin.
        if known and not (amount or 0) % len(known):
            return [*map(Link, sorted(known, key=lambda each: each.processor.finished))]
        kernels = {each.processor.kernel for each in known}
        silent = [each for each in able if not sent[each]]
        # The two sides of an exchange mostly run on the same processor of different cores, and differ in their line.
        partners = [
            each for each in silent if each.core is not node.core and each.processor.risc == node.processor.risc
        ]
        partners = [each for each in partners if each.processor.stack != node.processor.stack] or partners or silent
        partners.sort(key=lambda each: (each.processor.kernel not in kernels, each.processor.finished))
        return [Link(each, is_sure=False) for each in partners]

    def _is_unexpected(self, waiter: Node, signal: Supply) -> bool:
        """A core that has not read a signal may only be late, unless it has finished or waits for another."""
        core = self._cores.get((waiter.core.device, *signal.to)) if signal.to else None
        there = core.processors if core else ()
        return all(each.finished for each in there) or any(
            each.wait and each.wait.need is Need.SEMAPHORE for each in there
        )

    def _stuck_part(self, node: Node, waiter: Node | None = None) -> Node:
        """A compute kernel's three processors hold each other up. The one that waits for a buffer speaks for all."""
        if not node.is_compute or node.processor.finished:
            return node
        parts = [each for each in self._on_core[id(node.core)] if each.is_compute and not each.processor.finished]
        waiting = [each for each in (node, *parts) if each.processor.wait]
        # It may run ahead of its own queued pops, and so seem to wait for the buffer that it keeps full.
        elsewhere = [each for each in waiting if not (waiter and waiter.buffer and each.buffer is waiter.buffer)]
        return (elsewhere or waiting or parts)[0]


def _own_end(node: Node, length: int) -> End | None:
    wait, buffer = node.processor.wait, node.buffer
    if node.processor.finished:
        return End.RETURNED
    if not wait:
        return End.BUSY
    if wait.need is Need.SEMAPHORE:
        if not wait.at_least and wait.amount and (node.value or 0) > wait.amount:
            return End.OVERSHOT
    elif wait.index is not None and node.core.buffers is not None and not buffer:
        return End.NO_SUCH_BUFFER
    elif buffer and (wait.amount or 0) > buffer.pages:
        return End.BUFFER_TOO_SMALL
    return End.UNKNOWN if length > _LONGEST else None


def _is_vague(node: Node) -> bool:
    wait = node.processor.wait
    return not wait or wait.index is None or wait.need is Need.SEMAPHORE


def _supplies(node: Node, need: Need, index: int | None) -> list[Supply]:
    return [supply for supply in node.processor.supplies if supply.need is need and supply.index == index]


def _may_supply(node: Node, need: Need, index: int | None) -> list[Supply]:
    """Where the source does not say which buffer, on one side or the other."""
    return [s for s in node.processor.supplies if s.need is need and None in (index, s.index)]


def _innocence(node: Node) -> tuple[object, ...]:
    """In a cycle. One that waits for tiles is being kept waiting, and a compute kernel mostly passes them on."""
    need = node.processor.wait and node.processor.wait.need
    position = node.core.y, node.core.x, node.processor.risc
    return need is Need.TILES, need is Need.SEMAPHORE and node.can_signal, node.is_compute, position
