# SPDX-License-Identifier: GPL-2.0-only
"""How the lab reports progress and failure."""

import sys


class LabError(Exception):
    """The lab could not do what was asked. The message names the cause."""


class LabTimeout(LabError, TimeoutError):
    """A wait ran out."""


def progress(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def progress_line(what: str, done: int, total: int) -> None:
    """One line that a terminal rewrites. A log gets a line for each tenth."""
    if sys.stderr.isatty():
        print(f"\rlab: {what}: {done}/{total}", end="\n" * (done == total), file=sys.stderr)
    elif done * 10 // total > (done - 1) * 10 // total:
        progress(f"{what}: {done}/{total}")
