# SPDX-License-Identifier: GPL-2.0-only
"""The file that src/backend/scx/trace_file.c writes."""

import json
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

FORMAT = 1
EVENT = struct.Struct("<QQIHBB")  # struct trace_event

Event = tuple[int, ...]  # at, value, tid, cpu, kind, detail


class BadTrace(ValueError):
    """A file that cannot be read as a trace. The message names the cause."""


class Trace:
    def __init__(self, path: Path) -> None:
        self.path = path
        line, _, body = path.read_bytes().partition(b"\n")
        # A trace ends in the midst of an event if its disk was full.
        self._body = memoryview(body)[:len(body) - len(body) % EVENT.size]
        try:
            self._header: dict[str, Any] = json.loads(line)
            version = self._header["kvmsched_trace"]
            if version == FORMAT:
                self._take_header()
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise BadTrace(f"{path} is not a trace of kvmsched") from None
        if version != FORMAT:
            raise BadTrace(f"{path} has format {version!r}, and this program reads {FORMAT}")

    def _take_header(self) -> None:
        header = self._header
        self.began_ns, self.slot_ns = int(header["began_ns"]), int(header["slot_ns"])
        self.usual_weight = int(header["usual_weight"])
        if min(self.slot_ns, self.usual_weight) < 1:
            raise ValueError("a unit is not positive")
        self.kinds = [str(kind) for kind in header["kinds"]]
        self.states = [str(state) for state in header["states"]]
        self.rules = {rule: str(meaning) for rule, meaning in header["rules"].items()}
        self.tenants = {int(tid): str(name) for tid, name in header.get("tenants", {}).items()}

    def events(self) -> Iterator[Event]:
        return EVENT.iter_unpack(self._body)

    def annotate(self, began_ns: int, tenants: Mapping[int, str]) -> None:
        """Stores what only the caller knows: when its run began, and whose each task is."""
        self._header |= {"began_ns": began_ns, "tenants": dict(tenants)}
        self._take_header()
        self.path.write_bytes(json.dumps(self._header).encode() + b"\n" + self._body)
