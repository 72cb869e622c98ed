# SPDX-License-Identifier: GPL-2.0-only
"""Byte streams to a machine, and the two plain uses of one: a console and QMP."""

import json
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from .report import LabError, LabTimeout
from .wait import REAL_TIME, Clock

POLL_MS = 100
SEND_TIMEOUT_S = 60
QMP_TIMEOUT_S = 120


class Link:
    """Owns a descriptor. Any thread may close it, which fails the waits of the others."""

    def __init__(self, name: str, fd: int, clock: Clock = REAL_TIME) -> None:
        self.name = name
        self.clock = clock  # Of the far end.
        self._file = open(fd, "r+b", buffering=0)
        self._buffer = bytearray()
        self._lock = threading.Lock()  # Keeps the number from being reused under a waiter.
        self._why_closed = ""
        os.set_blocking(fd, False)

    def close(self, why: str = "it was stopped") -> None:
        with self._lock:
            self._why_closed = self._why_closed or why
            self._file.close()

    def _gone(self) -> LabError:
        return LabError(f"{self.name} is gone: {self._why_closed}")

    def _wait(self, event: int, is_late: Callable[[], bool] | None) -> None:
        poll = select.poll()
        with self._lock:
            if self._file.closed:
                raise self._gone()
            poll.register(self._file, event)
        if not poll.poll(POLL_MS) and is_late and is_late():
            raise LabTimeout(f"{self.name} does not answer")

    def _receive(self, is_late: Callable[[], bool] | None) -> None:
        self._wait(select.POLLIN, is_late)
        try:
            with self._lock:
                data = self._file.read(65536)
        except (OSError, ValueError):
            data = b""
        if data == b"":
            self.close("it closed the connection")
            raise self._gone()
        self._buffer += data or b""

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._receive(None)
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_line(self, is_late: Callable[[], bool] | None = None) -> bytes:
        while b"\n" not in self._buffer:
            self._receive(is_late)
        return self.read(self._buffer.index(b"\n") + 1)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            is_late = self.clock.deadline(SEND_TIMEOUT_S)
            sent = None
            while not sent:
                self._wait(select.POLLOUT, is_late)
                try:
                    with self._lock:
                        sent = self._file.write(rest)
                except (OSError, ValueError):
                    self.close("it closed the connection")
            rest = rest[sent:]

    def write_with_fd(self, data: bytes, fd: int) -> None:
        """For a short message on a Unix socket."""
        self._wait(select.POLLOUT, self.clock.deadline(SEND_TIMEOUT_S))
        with socket.socket(fileno=os.dup(self._file.fileno())) as connection:
            socket.send_fds(connection, [data], [fd])


def socket_link(name: str, clock: Clock = REAL_TIME) -> tuple[Link, socket.socket]:
    """Returns a link and its far end, which the caller hands on and closes."""
    near, far = socket.socketpair()
    return Link(name, near.detach(), clock), far


class Console:
    """Keeps the last lines that a machine printed."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lines: deque[str] = deque(maxlen=200)
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self) -> None:
        try:
            while True:
                self._lines.append(self._link.read_line().decode(errors="replace").rstrip())
        except LabError:
            pass

    def __str__(self) -> str:
        return "\n".join([f"--- console of {self._link.name} ---", *self._lines.copy()])


class Qmp:
    """A QEMU monitor. Events are dropped."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()
        self._serial = 0
        link.read_line(link.clock.deadline(QMP_TIMEOUT_S))  # The greeting.
        self.execute("qmp_capabilities", {})

    def execute(self, command: str, arguments: dict[str, Any], fd: int | None = None) -> Any:
        with self._lock:
            self._serial += 1
            request = json.dumps({"execute": command, "arguments": arguments, "id": self._serial})
            if fd is None:
                self._link.write(request.encode())
            else:
                self._link.write_with_fd(request.encode(), fd)
            is_late = self._link.clock.deadline(QMP_TIMEOUT_S)
            reply: dict[str, Any] = {}
            while reply.get("id") != self._serial:
                reply = json.loads(self._link.read_line(is_late))
        if "error" in reply:
            raise LabError(f"{self._link.name}: QMP {command}: {reply['error']['desc']}")
        return reply["return"]
