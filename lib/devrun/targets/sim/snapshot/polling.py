"""What a stuck processor polls, and which value would let it go on.

Both are found by running it, since the compiler may have folded the kernel's arguments into anything. That changes the
processor, so it is for a copy of the simulator.
"""

from __future__ import annotations

from typing import Any

from . import layout

_LONGEST_LOOP = 200


class Loop:
    def __init__(self, processor: Any) -> None:
        self._processor, self._memory = processor, processor.visible_memory
        processor._exec_memory = self
        self._pretended: dict[int, int] = {}
        self._loads: set[int] = set()
        self._run()  # it may not have reached its loop
        self._loads.clear()
        self._start = self._registers()
        trail = self._run()
        self._places = set(trail)
        is_loop = len(self._places) > 1 and self._start in self._states
        # Its stack and variables cannot change by themselves.
        shared = {at for at in self._loads if not layout.LOCAL_MEMORY <= at < layout.NOC_INTERFACES[0]}
        self.polled: int | None = shared.pop() if is_loop and len(shared) == 1 else None

    def held_values(self) -> set[int]:
        return set(map(layout.word, self._start))

    def ends_at(self, value: int) -> bool:
        assert self.polled is not None
        for number, content in enumerate(self._start):
            self._processor.register_file[number].value = content
        self._pretended = {self.polled: value}
        for _ in range(_LONGEST_LOOP):
            self._processor._base_tick(0)
            if self._processor.pc_register.read_uint() not in self._places:
                return True
        return False

    def read(self, address: int, size: int) -> Any:
        self._loads.add(address)
        if address in self._pretended:
            return self._pretended[address].to_bytes(4, "little")[:size]
        return self._memory.read(address, size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def _registers(self) -> list[bytes]:
        return [self._processor.register_file[number].value for number in range(33)]  # the last is the pc

    def _run(self) -> list[int]:
        self._states = []
        for _ in range(_LONGEST_LOOP):
            self._processor._base_tick(0)
            self._states.append(self._registers())
        return [layout.word(state[-1]) for state in self._states]
