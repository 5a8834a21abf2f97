"""What a kernel's source says about its buffers and semaphores, for what no look at the cores can show.

It reads calls and constants, and is no compiler: an index that comes from an argument stays unknown.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from devrun.wire.cores import CoreState, Frame, Need, ProcessorState, Supply, Wait

ReadSource = Callable[[str], str | None]

_RUNTIME = re.compile(r"/hw/|compute_kernel_api|tt[_-]llk|/sfpi/")
_API = r"dataflow_api|compute_kernel_api|^(?:api|debug|hostdevcommon)/"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_VALUE = r"[^;,(){}]{0,200}(?:\([^;(){}]{0,200}(?:\([^;(){}]{0,200}\))?\))?"
_DEFINITION = re.compile(
    rf"\b(\w{{1,80}})\s{{0,40}}=(?!=)({_VALUE})"
    rf"|\b(?:CircularBuffer|Semaphore(?:<\w{{0,40}}>)?) (\w{{1,80}})[({{]({_VALUE})"
)
_CALL = re.compile(
    r"\b(?:(?:cb_|noc_semaphore_)|(?P<object>\w{1,80})\.)"
    r"(?P<name>wait_front|pop_front|reserve_back|push_back|wait_min|wait|inc\w{0,20}|up|set_(?:multicast|remote)\w{0,20})"
    rf"(?:<[^<>;]{{0,80}}>)?\((?P<first>{_VALUE})(?:,(?P<second>{_VALUE}))?"
)
_NUMBER = re.compile(r"(?:(?:\w+::)*c_(?:in)?)?(\d{1,9})[uU]?")
_CONVERSION = re.compile(r"(?:\w+_cast<[^()]*>|get_semaphore(?:<[^()]*>)?)\((.*)\)", re.DOTALL)
_WAITS = {"wait_front": Need.TILES, "reserve_back": Need.ROOM, "wait": Need.SEMAPHORE, "wait_min": Need.SEMAPHORE}
_SUPPLIES = {"push_back": Need.TILES, "reserve_back": Need.TILES, "pop_front": Need.ROOM, "wait_front": Need.ROOM}
_COMPUTE_SUPPLIES = {"trisc0": (Need.ROOM,), "trisc1": (), "trisc2": (Need.TILES,)}


class Call(NamedTuple):
    name: str
    number: int | None
    """Of the buffer, or the id of the semaphore."""
    amount: int | None
    frame: Frame


def own_frame(stack: tuple[Frame, ...]) -> Frame | None:
    """The innermost one in the kernel or its own headers."""
    return next((frame for frame in stack if not _RUNTIME.search(frame.file)), None)


def calls(file: str, text: str) -> Iterator[Call]:
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", text)
    values: dict[str, set[str]] = {}
    for name, value, object_name, argument in _DEFINITION.findall(code):
        values.setdefault(name or object_name, set()).add((value or argument).strip())

    def evaluate(expression: str | None, depth: int = 0) -> int | None:
        expression = (expression or "").strip()
        if number := _NUMBER.fullmatch(expression):
            return int(number[1])
        inner = {found[1]} if (found := _CONVERSION.fullmatch(expression)) else values.get(expression, set())
        is_changed = expression in values and re.search(rf"[+-]{{2}}{expression}\b|\b{expression} ?[-+*][-+=]", code)
        return evaluate(min(inner), depth + 1) if len(inner) == 1 and depth < 8 and not is_changed else None

    line, position = 1, 0
    for call in _CALL.finditer(code):
        line, position = line + code.count("\n", position, call.start()), call.start()
        index, amount = (call["object"], call["first"]) if call["object"] else (call["first"], call["second"])
        yield Call(call["name"], evaluate(index), evaluate(amount), Frame(call["name"], file, line))


def completed(cores: list[CoreState], read: ReadSource) -> list[CoreState]:
    """With what each kernel may yet supply, and the buffer or semaphore of each wait that lacks one."""
    read = cache(read)

    @cache
    def calls_in(file: str) -> list[Call] | None:
        return None if (text := read(file)) is None else list(calls(file, text))

    @cache
    def has_helpers(file: str) -> bool:
        return any(not re.search(_API, name) for name in re.findall(r'#include "(.{1,300}?)"', read(file) or ""))

    def complete(core: CoreState, processor: ProcessorState) -> ProcessorState:
        frame, wait = own_frame(processor.stack), processor.wait
        if wait and wait.index is None:
            here = [call for call in calls_in(frame.file) or () if call.frame.line == frame.line] if frame else []
            wait = _filled_in(wait, [call for call in here if _WAITS.get(call.name) is wait.need], core)
        written = calls_in(processor.kernel) if processor.kernel else None
        needs = _COMPUTE_SUPPLIES.get(processor.risc, tuple(Need))
        # A kernel that cannot be read, or that does it all in headers, may supply anything.
        possible = [each for each in map(_supply, written) if each] if written else list(map(Supply, Need))
        if written and processor.kernel and has_helpers(processor.kernel):
            possible += [Supply(Need.TILES), Supply(Need.ROOM)]
        return replace(processor, wait=wait, supplies=(*processor.supplies, *(s for s in possible if s.need in needs)))

    return [replace(core, processors=tuple(complete(core, each) for each in core.processors)) for core in cores]


def _supply(call: Call) -> Supply | None:
    if call.name in _SUPPLIES:
        return Supply(_SUPPLIES[call.name], call.number, (call.frame,))
    return None if call.name in _WAITS else Supply(Need.SEMAPHORE, None, (call.frame,))


def _filled_in(wait: Wait, on_its_line: list[Call], core: CoreState) -> Wait:
    index, amount = on_its_line[0][1:3] if len(on_its_line) == 1 else (None, None)
    if wait.need is Need.SEMAPHORE:
        possible = [each.address for each in core.semaphores if index in (None, each.id)]
    elif index is None:
        possible = [each.index for each in core.buffers or () if each.has(wait.need) < (amount or each.pages)]
    else:
        possible = [index]
    return replace(wait, index=possible[0] if len(possible) == 1 else None, amount=amount)
