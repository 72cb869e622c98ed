# SPDX-License-Identifier: GPL-2.0-only
"""The faults that kvmsched is known to have. Each is a shrunk host on which a check fails.

A finding counts as known if the same check fails, by no more than that fault does anywhere, on a
host that has all its traits. When a fault is mended, the hunt fails until its entry is deleted.
Its host then goes to tests/hunt/mended.
"""

import functools
from pathlib import Path
from typing import NamedTuple

from . import hostfile
from .model import HostSpec
from .run import Finding
from .traits import traits

FOLDER = Path(__file__).with_name("known")


class Fault(NamedTuple):
    name: str
    check: str
    severity: float  # The most that it has been seen to have.

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.json"

    @property
    def is_in_lab(self) -> bool:
        return self.check.startswith("harmed-")


# docs/hunt.md describes each.
FAULTS = (
    Fault("barrier-takes-from-busy-vm", "share", 5),
    Fault("pinned-vm-keeps-weight", "share", 11),
    Fault("pins-crowd-a-node", "share", 3),
    Fault("weight-wavers-across-nodes", "share", 2),
    Fault("idle-groups-wait", "wait", 5),
    Fault("lowered-weight-is-slow", "weight", 2),
    Fault("heavy-vm-seems-greedy", "precedence", 3),
    Fault("pinned-ticks-leave-idle", "idle", 3),
    Fault("wide-gangs-hold-back", "gang", 2),
)


@functools.cache
def _traits_of(fault: Fault) -> frozenset[str]:
    return traits(hostfile.load(fault.path))


def match(spec: HostSpec, finding: Finding, faults: tuple[Fault, ...]) -> Fault | None:
    """The known fault that has the most in common with a finding, if any can explain it."""
    present = traits(spec)
    return max((fault for fault in faults
                if fault.check == finding.check and finding.severity <= fault.severity
                and _traits_of(fault) <= present),
               key=lambda fault: len(_traits_of(fault)), default=None)
