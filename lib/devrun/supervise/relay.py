"""Passing a command's output on. Writes happen on threads, so that no reader can hold up the loop."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import math
import os
import select
import threading
from collections import deque
from collections.abc import Callable, Iterator

from devrun import terminal
from devrun.supervise.loop import Interrupted, Loop

_PIPE_BYTES = 1 << 20
_BACKLOG_BYTES = 2 << 20
_BACKLOG_CHUNKS = 16384
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Outlet:
    """Writes to a descriptor in order. Once the reader has closed, what is put here is dropped."""

    def __init__(self, loop: Loop, descriptor: int) -> None:
        self.written = 0
        self.at_line_start = True
        self.no_room: str | None = None
        """Why output was lost that, unlike that of a reader who has left, somebody will miss."""
        self.reader_has_gone = False
        self.on_room: list[Callable[[], None]] = []
        """Called once each, when the backlog has gone."""
        self._loop = loop
        self._descriptor = descriptor
        self._taken = 0
        self._eraser = b""
        self._chunks: deque[bytes | None] = deque()
        self._waiting = threading.Semaphore(0)
        self._wake = os.eventfd(0)
        self._wake_wanted = False
        loop.watch(self._wake, self._woken)
        threading.Thread(target=self._write_chunks, daemon=True).start()

    @property
    def full(self) -> bool:
        return self._taken - self.written >= _BACKLOG_BYTES or len(self._chunks) >= _BACKLOG_CHUNKS

    def put(self, chunk: bytes) -> None:
        self.erase_status()
        self.at_line_start = chunk.endswith(b"\n")
        self._queue(chunk)

    def show_status(self, line: bytes, eraser: bytes) -> None:
        """A last line that gives way to whatever comes next. It never follows a prompt."""
        self.erase_status()
        if self.at_line_start and not self.full:
            self._eraser = eraser
            self._queue(line)

    def erase_status(self) -> None:
        if self._eraser:
            self._queue(self._eraser)
            self._eraser = b""

    def _queue(self, chunk: bytes) -> None:
        self._taken += len(chunk)
        self._chunks.append(chunk)
        self._waiting.release()

    def when_room(self, resume: Callable[[], None]) -> None:
        self.on_room.append(resume)
        self._wake_wanted = True
        if not self.full:  # the thread may have caught up before it was asked
            self._woken_up()

    def flush(self, patience_s: float) -> bool:
        """Wait for as long as the reader takes something every `patience_s`. Returns whether it took everything."""
        self._wake_wanted = True
        while (seen := self.written) < self._taken:
            if not self._loop.wait(lambda: self.written > seen, patience_s):
                return False
        return True

    def close(self) -> None:
        self._loop.unwatch(self._wake)
        self._chunks.append(None)
        self._waiting.release()

    def _woken(self) -> None:
        os.eventfd_read(self._wake)
        if not self.full:
            self._woken_up()

    def _woken_up(self) -> None:
        while self.on_room:
            self._wake_wanted = False
            self.on_room.pop()()

    def _write_chunks(self) -> None:
        reader_is_there = True
        while self._waiting.acquire() and (chunk := self._chunks.popleft()) is not None:
            rest = memoryview(chunk)
            while rest:
                try:
                    # In parts, so that a slow reader's progress shows.
                    count = os.write(self._descriptor, rest[: 1 << 16]) if reader_is_there else len(rest)
                except BlockingIOError:  # whoever shares the descriptor has made it non-blocking
                    select.select([], [self._descriptor], [])
                    continue
                except OSError as error:
                    self.no_room = error.strerror if error.errno in _NO_ROOM else None
                    self.reader_has_gone = error.errno in (errno.EPIPE, errno.ECONNRESET)
                    reader_is_there, count = False, len(rest)
                rest = rest[count:]
                self.written += count
            if self._wake_wanted:
                os.eventfd_write(self._wake, 1)
        os.close(self._wake)


class Console:
    """devrun's stdout and stderr."""

    def __init__(self, loop: Loop) -> None:
        self.stderr = Outlet(loop, 2)
        # One outlet where both lead to the same place, or two threads would reorder the lines.
        self.stdout = self.stderr if os.path.sameopenfile(1, 2) else Outlet(loop, 1)

    def say(self, text: str) -> None:
        lines = "".join(f"devrun: {line}\n" for line in terminal.plain(text).split("\n"))
        self.stderr.put((lines if self.stderr.at_line_start else "\n" + lines).encode(errors="backslashreplace"))

    def close(self, patience_s: float = math.inf) -> None:
        with contextlib.suppress(Interrupted):
            if not self.stdout.flush(patience_s):
                self.say("nobody is reading stdout; what it has not taken is in output.log")
            self.stderr.flush(patience_s)
        for outlet in {self.stdout, self.stderr}:
            outlet.close()


@contextlib.contextmanager
def stdout_on_stderr() -> Iterator[None]:
    """Keeps commands' output off a stdout that is to hold nothing but JSON."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


class Pipe:
    """One output stream of a command. While the outlet is full, the command waits as it would without devrun."""

    def __init__(
        self,
        loop: Loop,
        consume: Callable[[bytes], None],
        outlet: Outlet | None = None,
        let_go: Callable[[int], None] = lambda _: None,
        show: Callable[[Outlet, bytes], None] | None = None,
    ) -> None:
        """`let_go` is told when the read end is closed early, so that its copies can be closed too.

        `show` decides what the outlet gets, once `consume` has had it.
        """
        self.read_end, self.write_end = os.pipe()
        self.held_up = False
        self._loop = loop
        self._consume = consume
        self._outlet = outlet
        self._let_go, self._show = let_go, show
        self._open = True
        os.set_blocking(self.read_end, False)
        with contextlib.suppress(OSError):  # a user may have only so much pipe memory
            fcntl.fcntl(self.read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._resume()

    def close(self) -> None:
        """Take what has arrived. Never waits for the end, since a stranger may hold the pipe open."""
        if not self._open:
            # What the command wrote just before the read end went is still in the pipe, and may be a failed row.
            self.read_end, self._outlet = os.open(f"/proc/self/fd/{self.write_end}", os.O_RDONLY | os.O_NONBLOCK), None
            self._open = True
        self._read()
        self._stop_reading()
        os.close(self.write_end)

    def _stop_reading(self) -> None:
        if self._open:
            self._open = False
            self._loop.unwatch(self.read_end)
            os.close(self.read_end)

    def _read(self) -> None:
        try:
            chunk = os.read(self.read_end, _PIPE_BYTES)
        except BlockingIOError:
            return
        if self._outlet and not self._show:
            self._outlet.put(chunk)
        self._consume(chunk)
        if self._outlet and self._show:
            self._show(self._outlet, chunk)
        if self._outlet and self._outlet.full and not self.held_up:
            self.held_up = True
            self._loop.unwatch(self.read_end)
            self._outlet.when_room(self._resume)
        if self._outlet and self._outlet.reader_has_gone:
            # The command's next write then meets a broken pipe, as it would without devrun.
            self._let_go(self.read_end)
            self._stop_reading()

    def _resume(self) -> None:
        self.held_up = False
        if self._open:
            self._loop.watch(self.read_end, self._read)
