"""output.log: both streams of a command. Past a size, their head and their tail."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from pathlib import Path

from devrun import terminal
from devrun.results.folder import OUTPUT, RunFolder

HEAD_BYTES = 24 << 20
TAIL_BYTES = 8 << 20
_SMALL_BYTES = 4096
_LAST_LINES_BYTES = 1 << 16


class OutputLog:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._room = HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = self._left_out = 0
        self._held_back = b""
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
            self._held_back = b""
            self._store(f"\n[devrun: {self._left_out} bytes left out here]\n".encode())
        for chunk in self._tail:
            self._store(chunk)
        self._store(b"", is_last=True)
        if self._file:
            self._file.close()

    def _store(self, chunk: bytes, *, is_last: bool = False) -> None:
        secrets = self._folder.secrets
        chunk = secrets.hide_values(self._held_back + chunk)
        # A secret may be cut in two by the end of a chunk.
        end = len(chunk) - (0 if is_last else secrets.unfinished_at_end(chunk))
        chunk, self._held_back = chunk[:end], chunk[end:]
        with self._folder.writing():
            while self._file and chunk:
                chunk = chunk[self._file.write(chunk) :]


def last_lines(log: Path) -> list[str]:
    """The end of a log that may be missing, without colour codes and blank lines."""
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_LINES_BYTES))
        return text_lines(file.read())
    return []


def text_lines(data: bytes) -> list[str]:
    lines = data.decode("utf-8-sig", errors="replace").splitlines()
    return [text for line in lines if (text := terminal.plain(line).rstrip())]
