# SPDX-License-Identifier: GPL-2.0-only
"""A KVM host with guests, on any machine. See docs/lab.md."""

from .channel import Job, Result, System
from .emulated import boot
from .guest import Guest, GuestSpec
from .host import Host
from .machine import Lockstep, Machine
from .real import open_host, real_cpus, real_host
from .report import LabError, LabTimeout

__all__ = ["Guest", "GuestSpec", "Host", "Job", "LabError", "LabTimeout", "Lockstep", "Machine",
           "Result", "System", "boot", "open_host", "real_cpus", "real_host"]
