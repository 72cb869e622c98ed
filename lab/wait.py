# SPDX-License-Identifier: GPL-2.0-only
"""Waiting for a condition, with a time limit."""

import time
from collections.abc import Callable
from typing import TypeVar

from .report import LabTimeout

T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str, timeout: float = 60,
          interval: float = 0.1) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabTimeout(f"timed out waiting for {what}")
        time.sleep(interval)
    return value
