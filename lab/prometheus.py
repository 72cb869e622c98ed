# SPDX-License-Identifier: GPL-2.0-only
"""Debian's Prometheus, unpacked rather than installed: installing it would start a service."""

from pathlib import Path

from . import cache
from .archive import Archive

# The oldest release that we run on, so that its programs run on the others too.
SUITE = "bookworm"


def program(name: str) -> Path:
    """The path of `prometheus` or `promtool`."""
    def fill(entry: Path) -> None:
        native = cache.run_tool("dpkg", "--print-architecture").strip()
        Archive(SUITE, architecture=native).unpack(["prometheus"], entry)

    return cache.entry(f"prometheus-{SUITE}", fill) / "usr/bin" / name
