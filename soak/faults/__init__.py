# SPDX-License-Identifier: GPL-2.0-only
"""Every fault. Each puts the host back as it was, unless it raises, and says what it has done."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

from ..site import Site
from . import cpus, daemon, load, vms
from .dose import Dose

__all__ = ["FAULTS", "Dose", "Ends", "Fault", "Uses"]


class Uses(enum.Flag):
    """Faults may strike together if they use nothing in common."""

    AFFINITY = enum.auto()
    CPUSETS = enum.auto()
    CGROUPS = enum.auto()
    REALTIME = enum.auto()
    QEMU = enum.auto()
    DAEMON = enum.auto()
    LOAD = enum.auto()
    # A guest that is confined to a CPU which goes offline may land on CPU 0.
    HOTPLUG = AFFINITY | CPUSETS | REALTIME | DAEMON
    EVERYTHING = HOTPLUG | CGROUPS | QEMU | LOAD


class Ends(enum.IntEnum):
    NOTHING = enum.auto()
    SCHEDULER = enum.auto()  # The same daemon loads it again.
    DAEMON = enum.auto()


@dataclass(frozen=True)
class Fault:
    strike: Callable[[Site, Dose], str]
    uses: Uses
    ends: Ends = Ends.NOTHING


FAULTS = {fault.strike.__name__: fault for fault in (
    Fault(cpus.repinning, Uses.AFFINITY),
    Fault(cpus.cpusets, Uses.CPUSETS),
    Fault(cpus.cpu_hotplug, Uses.HOTPLUG, Ends.SCHEDULER),
    Fault(cpus.smt_off, Uses.HOTPLUG, Ends.SCHEDULER),
    Fault(vms.starts_and_kills, Uses.LOAD),
    Fault(vms.pauses, Uses.QEMU),
    Fault(vms.vcpu_hotplug, Uses.QEMU),
    Fault(vms.cgroup_changes, Uses.CGROUPS),
    Fault(vms.migration, Uses.QEMU),
    Fault(vms.kvm_reload, Uses.EVERYTHING),
    Fault(load.realtime_hog, Uses.REALTIME),
    Fault(load.realtime_vcpus, Uses.REALTIME),
    Fault(load.fork_storm, Uses.LOAD),
    Fault(load.stressors, Uses.LOAD | Uses.REALTIME),
    Fault(load.memory_pressure, Uses.LOAD | Uses.QEMU | Uses.DAEMON | Uses.REALTIME),
    Fault(daemon.daemon_stopped, Uses.EVERYTHING),
    Fault(daemon.daemon_reconfigured, Uses.DAEMON),
    Fault(daemon.daemon_killed, Uses.DAEMON, Ends.DAEMON),
    Fault(daemon.daemon_restarted, Uses.DAEMON, Ends.DAEMON),
    Fault(daemon.daemon_upgraded, Uses.DAEMON, Ends.DAEMON),
    Fault(daemon.sysrq, Uses.DAEMON, Ends.DAEMON),
)}
