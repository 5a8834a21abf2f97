"""A chain of waits in sentences, and what to do about its end."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from devrun.triage import waypoints
from devrun.triage.causes.chains import Chain, End, Link, Node
from devrun.triage.causes.source import own_frame
from devrun.wire.cores import Frame, Need

_MOST_LINKS = 6
_ROLES = {Need.TILES: "producer", Need.ROOM: "consumer", Need.SEMAPHORE: "signaller"}
_VERBS = {Need.TILES: "pushes to", Need.ROOM: "pops from", Need.SEMAPHORE: "signals"}
_ADVICE = {
    End.NO_SUCH_BUFFER: "Correct the index in that line, or create the buffer on this core.",
    End.BUFFER_TOO_SMALL: "Ask for fewer tiles at a time, or make the buffer larger.",
    End.WRONG_CORE: "Check the coordinates of that signal. They must be NoC coordinates, not logical ones.",
    End.WRONG_BUFFER: "One of the last two lines has the wrong buffer index.",
    End.OVERSHOT: "Check how often it is signalled and where it is reset, or wait with noc_semaphore_wait_min.",
    End.CYCLE: "One of these kernels must push, pop or signal before it waits. Or make the buffer larger.",
    End.UNKNOWN: "Check that the kernel which should end this wait runs, gets that far, and has the right address.",
}
_AFTER_RETURN = {
    Need.TILES: "{} pushed fewer tiles than are waited for. Check its loop count, and any early return, on this core.",
    Need.ROOM: "{} popped fewer tiles than are pushed. Look for a missing cb_pop_front, and check its loop count.",
    Need.SEMAPHORE: "{} signalled too seldom, or not here. Check its loop count, coordinates and semaphore.",
}


def shown(chain: Chain) -> tuple[Link, ...]:
    """Of a long chain, its end."""
    return chain.links[-_MOST_LINKS:]


def sentences(chain: Chain) -> Iterator[str]:
    links, home = shown(chain), chain.blamed.core
    first = links[0].node
    core = "" if first.core is home else f" of core {_core(first)}"
    yield f"{first.processor.risc.upper()}{core} {_state(first)}."
    for number, (before, link) in enumerate(pairwise(links), 2):
        node, wait = link.node, before.node.processor.wait
        assert wait
        who = f"{kernel_name(node)} on {node.processor.risc.upper()}"
        who += "" if node.core is before.node.core else f" of core {_core(node)}"
        role = f"Its {'' if link.is_sure else 'likely '}{_ROLES[wait.need]}"
        subject = f"{role}, {who},"
        if number < len(links) or chain.end not in (End.CYCLE, End.WRONG_BUFFER, End.WRONG_CORE):
            yield f"{subject} {_state(node, is_named=True)}."
        elif node is before.node:
            yield f"{role} is this same kernel, so it waits for itself."
        elif chain.end is End.CYCLE:
            yield f"{subject} is waiting too, so they {'' if chain.is_sure else 'may '}wait for each other in a cycle."
        else:
            yield f"{subject} {_astray(chain)}."
    if ending := _ending(chain):
        yield ending


def advice(chain: Chain) -> str:
    node = chain.links[-1].node
    if chain.end is End.BUSY:
        return _meaning(node).advice
    if chain.end in (End.RETURNED, End.NOBODY):
        wait = chain.links[-2 if chain.end is End.RETURNED else -1].node.processor.wait
        assert wait
        if chain.end is End.RETURNED:
            return _AFTER_RETURN[wait.need].format(kernel_name(node))
        return f"Check the buffer's index, and that its {_ROLES[wait.need]} runs on this core."
    return _ADVICE[chain.end]


def frames(chain: Chain) -> list[Frame]:
    """The lines that the sentences name, and where a kernel that has returned did its part."""
    stacks = [link.node.processor.stack for link in shown(chain)]
    if chain.astray:
        stacks[-1] = chain.astray.stack
    elif chain.end is End.RETURNED and (wait := chain.links[-2].node.processor.wait):
        supplies = chain.links[-1].node.processor.supplies
        stacks[-1] = next((each.stack for each in supplies if (each.need, each.index) == (wait.need, wait.index)), ())
    return list(dict.fromkeys(filter(None, map(own_frame, stacks))))


def kernel_name(node: Node) -> str:
    return (node.processor.kernel or "the kernel").rpartition("/")[2]


def _state(node: Node, *, is_named: bool = False) -> str:
    processor, wait = node.processor, node.processor.wait
    if processor.finished:
        return "has already returned"
    at = _at(processor.stack)
    at = at.replace(f" {kernel_name(node)}:", " line ") if is_named else at
    if not wait:
        return f"{_meaning(node).doing},{at}" if at else _meaning(node).doing
    if wait.need is Need.SEMAPHORE:
        goal = "" if wait.amount is None else f" to {'reach' if wait.at_least else 'be'} {wait.amount}"
        return f"waits{at} for {_semaphore(node)}{goal}" + ("" if node.value is None else f": it is {node.value}")
    tiles = "tiles" if wait.amount is None else _tiles(wait.amount)
    what = tiles if wait.need is Need.TILES else f"room for {tiles}"
    where = "a circular buffer" if wait.index is None else f"circular buffer {wait.index}"
    if not (buffer := node.buffer):
        return f"waits{at} for {what} in {where}"
    size = ", and it is full" if wait.need is Need.ROOM and not buffer.has(Need.ROOM) else ""
    return f"waits{at} for {what} in {where}: {buffer.pushed} pushed, {buffer.popped} popped{size}"


def _meaning(node: Node) -> waypoints.Meaning:
    """Of a processor that waits for no buffer or semaphore."""
    code = waypoints.implied([frame.function for frame in node.processor.stack])
    known = waypoints.meaning(code or "K", node.processor.risc)
    if code:
        return known
    return known._replace(doing="waits for the compute engine" if node.is_compute else "waits for no other kernel")


def _astray(chain: Chain) -> str:
    supply = chain.astray
    assert supply
    if chain.end is End.WRONG_BUFFER:
        return f"uses circular buffer {supply.index} instead{_at(supply.stack)}, and no kernel pops that one"
    x, y = supply.to or ("?", "?")
    return f"signalled core ({x},{y}) instead{_at(supply.stack)}, and no kernel there has read it"


def _ending(chain: Chain) -> str | None:
    node = chain.links[-1].node
    wait, buffer = node.processor.wait, node.buffer
    match chain.end:
        case End.NO_SUCH_BUFFER:
            return "The program has no such buffer on this core."
        case End.BUFFER_TOO_SMALL if buffer:
            return f"The buffer holds only {_tiles(buffer.pages)}."
        case End.OVERSHOT:
            return "It has gone past that value."
        case End.CYCLE if _lacks_its_signal(chain):
            return f"{kernel_name(chain.blamed)} itself has no call that signals a semaphore."
        case End.NOBODY if wait:
            return f"No kernel on this core {_VERBS[wait.need]} it."
        case End.UNKNOWN if wait:
            return f"Its {_ROLES[wait.need]} was not found."
    return None


def _lacks_its_signal(chain: Chain) -> bool:
    waits = (before.node.processor.wait for before, link in pairwise(chain.links) if link.node is chain.blamed)
    return not chain.blamed.can_signal and any(wait and wait.need is Need.SEMAPHORE for wait in waits)


def _semaphore(node: Node) -> str:
    address = node.processor.wait and node.processor.wait.index
    number = next((each.id for each in node.core.semaphores if each.address == address), None)
    if number is not None:
        return f"semaphore {number}"
    is_one = any("semaphore" in frame.function.lower() for frame in node.processor.stack)
    return f"the {'semaphore' if is_one else 'word'} at {address:#x}" if address else "a semaphore"


def _at(stack: tuple[Frame, ...]) -> str:
    frame = own_frame(stack)
    return f" at {frame.file.rpartition('/')[2]}:{frame.line}" if frame else ""


def _tiles(count: int) -> str:
    return f"{count} tile{'s' * (count != 1)}"


def _core(node: Node) -> str:
    return f"({node.core.x},{node.core.y})"
