# SPDX-License-Identifier: GPL-2.0-only
"""A machine's time, and waiting by it with a limit."""

import mmap
import struct
import time
from collections.abc import Callable
from typing import TypeVar

from .report import LabTimeout

T = TypeVar("T")

NANOSECONDS = struct.Struct("q")
STALL_S = 300  # Of real time. No load holds up the emulator for so long.


class Clock:
    """Real time, by which real hosts and the threaded emulator run."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def deadline(self, timeout: float) -> Callable[[], bool]:
        """Returns a function that tells whether the time is up."""
        end = time.monotonic() + timeout
        return lambda: time.monotonic() > end

    def until(self, condition: Callable[[], T | None], what: str, timeout: float = 60,
              interval: float = 0.1) -> T:
        """Returns the condition's first true value."""
        is_late = self.deadline(timeout)
        while not (value := condition()):
            if is_late():
                raise LabTimeout(f"timed out waiting for {what}")
            time.sleep(interval)
        return value


class LockstepClock(Clock):
    """The time inside a lockstep host, which its emulator keeps in a shared file."""

    def __init__(self, fd: int) -> None:
        self._shared = mmap.mmap(fd, NANOSECONDS.size, access=mmap.ACCESS_READ)

    def now(self) -> float:
        return float(memoryview(self._shared).cast("q")[0]) / 1e9

    def _passed(self, seconds: float) -> Callable[[], bool]:
        seen, has_stalled = self.now(), REAL_TIME.deadline(STALL_S)
        end = seen + seconds

        def passed() -> bool:
            nonlocal seen, has_stalled
            if (now := self.now()) != seen:
                seen, has_stalled = now, REAL_TIME.deadline(STALL_S)
            elif has_stalled():
                raise LabTimeout("the emulator's clock has stopped")
            return now >= end

        return passed

    def sleep(self, seconds: float) -> None:
        """For at least that long. What must be exact has to be timed inside."""
        passed = self._passed(seconds)
        while not passed():
            time.sleep(0.002)

    def deadline(self, timeout: float) -> Callable[[], bool]:
        """By both clocks: a busy host is slower than real time, and an idle one faster."""
        inside, outside = self._passed(timeout), super().deadline(timeout)
        return lambda: inside() and outside()


REAL_TIME = Clock()
until = REAL_TIME.until
