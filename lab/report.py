# SPDX-License-Identifier: GPL-2.0-only
"""How the lab reports progress and failure."""

import sys


class LabError(Exception):
    """The lab could not do what was asked. The message names the cause."""


class LabTimeout(LabError, TimeoutError):
    """A wait ran out."""


def progress(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)
