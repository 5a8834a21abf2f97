"""The parts of a stream that are worth reading, kept as they pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

BEFORE = 4 << 10
END = 16 << 10
"""So much of a stream's end is always at hand."""


class Excerpt(NamedTuple):
    data: bytes
    ends_the_log: bool


@dataclass
class _Span:
    start: int
    until: int
    data: bytearray = field(default_factory=bytearray)


class Excerpts:
    """Offsets count from the start of the stream, so where its chunks were cut changes nothing."""

    def __init__(self) -> None:
        self.size = 0
        """Of all the excerpts."""
        self.offset = 0
        """Where the current chunk starts."""
        self._spans: list[_Span] = []
        self._behind = b""

    def around(self, chunk: bytes, start: int, end: int) -> bytes:
        """A slice of the current chunk, in which a negative start reaches into those before it."""
        if start >= 0:
            return chunk[start:end]
        return self._behind[start:] + chunk[:end] if end >= 0 else self._behind[start:end]

    def keep(self, chunk: bytes, at: int, reach: int) -> None:
        """Keep the text around an offset of the current chunk. That may go on into later chunks."""
        start, until = max(self.offset + at - BEFORE, 0), self.offset + at + reach
        if not self._spans or self._spans[-1].until < start:
            self._fill(chunk, at)
            self._spans.append(_Span(start, start))
        last = self._spans[-1]
        self.size += max(until - last.until, 0)
        last.until = max(last.until, until)

    def move_on(self, chunk: bytes, end: int) -> None:
        """The current chunk is done with, up to an offset."""
        self._fill(chunk, end)
        self._behind = self.around(chunk, end - END, end)
        self.offset += end

    @property
    def last_bytes(self) -> bytes:
        return self._behind

    def all(self, *, with_the_end: bool) -> list[Excerpt]:
        pieces = [(span.start, bytes(span.data)) for span in self._spans]
        if with_the_end:
            start, data = self.offset - len(self._behind), self._behind
            while pieces and pieces[-1][0] + len(pieces[-1][1]) >= start:
                earlier, text = pieces.pop()
                start, data = min(start, earlier), text[: max(start - earlier, 0)] + data
            pieces.append((start, data))
        return [_whole_lines(data, start > 0, start + len(data) == self.offset) for start, data in pieces]

    def _fill(self, chunk: bytes, end: int) -> None:
        for span in self._spans[-1:]:
            start, until = span.start + len(span.data) - self.offset, min(span.until - self.offset, end)
            if start < until:
                span.data += self.around(chunk, start, until)


def _whole_lines(data: bytes, starts_within: bool, ends_the_log: bool) -> Excerpt:
    """Half a message would be read as another one. A very long line stays, since it may be what was wanted."""
    start = data.find(b"\n", 0, BEFORE) + 1 if starts_within else 0
    end = len(data) if ends_the_log else data.rfind(b"\n", -BEFORE) + 1 or len(data)
    return Excerpt(data[start:end], ends_the_log)
