"""output.log: both streams of a command. Past a size, their head and their tail."""

from __future__ import annotations

from collections import deque

from devrun.results.folder import OUTPUT, RunFolder

HEAD_BYTES = 24 << 20
TAIL_BYTES = 8 << 20
_SMALL_BYTES = 4096


class OutputLog:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._room = HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = self._left_out = 0
        self._file = None
        with folder.writing():
            self._file = (folder.path / OUTPUT).open("wb", buffering=0)

    def write(self, chunk: bytes) -> None:
        if self._room > 0:
            self._room -= len(chunk)
            self._store(chunk)
            return
        self._tail_bytes += len(chunk)
        if self._tail and len(self._tail[-1]) < _SMALL_BYTES:  # or tiny writes would cost far more than their size
            chunk = self._tail.pop() + chunk
        self._tail.append(chunk)
        while self._tail_bytes - len(self._tail[0]) >= TAIL_BYTES:
            dropped = len(self._tail.popleft())
            self._tail_bytes -= dropped
            self._left_out += dropped

    def close(self) -> None:
        if self._left_out:
            self._store(f"\n[devrun: {self._left_out} bytes left out here]\n".encode())
        for chunk in self._tail:
            self._store(chunk)
        if self._file:
            self._file.close()

    def _store(self, chunk: bytes) -> None:
        with self._folder.writing():
            while self._file and chunk:
                chunk = chunk[self._file.write(chunk) :]
