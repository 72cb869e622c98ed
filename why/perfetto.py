# SPDX-License-Identifier: GPL-2.0-only
"""A timeline in Chrome's JSON trace format, which Perfetto opens."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .timeline import Timeline
from .waits import Wait

# The format knows only processes and threads, so those stand for groups of tracks and for tracks.
WAITS, CPUS = 1, 2
FIRST_TRACK = 10  # A thread with its process's id would be taken for the main one.

Record = dict[str, Any]


def _name(what: str, group: int, track: int, name: str) -> Record:
    return {"ph": "M", "name": what, "pid": group, "tid": track, "args": {"name": name}}


def _slice(group: int, track: int, start: int, end: int, name: str, **details: object) -> Record:
    return {"ph": "X", "pid": group, "tid": track, "ts": start / 1000, "dur": (end - start) / 1000,
            "name": name, "args": details}


def _records(timeline: Timeline, waits: Sequence[Wait]) -> Iterator[Record]:
    label, vms = functools.cache(timeline.names.task), timeline.names.vms()
    cpus = sorted({stretch.cpu for stretch in timeline.runs + timeline.slots})
    tracks = {cpu: FIRST_TRACK + len(waits) + 2 * cpu for cpu in cpus}
    # Perfetto drops what has a negative time, as a wait may that began before the run.
    zero = min([0, *(each.start for each in waits),
                *(each.start for each in timeline.runs + timeline.slots)])

    yield _name("process_name", WAITS, WAITS, "Longest waits")
    yield _name("process_name", CPUS, CPUS, "CPUs")
    for track, wait in enumerate(waits, FIRST_TRACK):
        yield _name("thread_name", WAITS, track, label(wait.tid))
        for start, end, rule, winner in wait.spans:
            yield _slice(WAITS, track, start - zero, end - zero, rule, meaning=timeline.rules[rule],
                         went_first=label(winner) if winner else None)
    for cpu, track in tracks.items():
        yield _name("thread_name", CPUS, track, f"CPU {cpu:03}")
        yield _name("thread_name", CPUS, track + 1, f"CPU {cpu:03} owner")
    for cpu, start, end, tid, _ in timeline.runs:
        yield _slice(CPUS, tracks[cpu], start - zero, end - zero, label(tid), tid=tid)
    for cpu, start, end, pid, slot in timeline.slots:
        yield _slice(CPUS, tracks[cpu] + 1, start - zero, end - zero,
                     vms.get(pid, f"VM {pid}") if pid else "no owner", slot=slot)


def write(timeline: Timeline, waits: Sequence[Wait], path: Path) -> None:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    path.write_text('{"traceEvents":[\n' + ",\n".join(map(encode, _records(timeline, waits)))
                    + "\n]}\n")
