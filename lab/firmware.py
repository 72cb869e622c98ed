# SPDX-License-Identifier: GPL-2.0-only
"""Firmware of a few instructions, for a QEMU that is to start in a moment."""

from .host import Host

RESET_VECTOR = 0xfff0
SIZE = 0x10000


def at_reset(host: Host, path: str, code: bytes) -> str:
    """Writes a ROM that begins with this real-mode code, and returns its path."""
    text = "".join(f"\\x{byte:02x}" for byte in code.ljust(SIZE - RESET_VECTOR, b"\0"))
    host.run(f"truncate -s {RESET_VECTOR} {path} && printf '{text}' >>{path}")
    return path
