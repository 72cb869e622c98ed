# SPDX-License-Identifier: GPL-2.0-only
"""Busy guests under QEMU, which can pause, migrate and take more vCPUs."""

import re
from abc import ABC, abstractmethod

from lab import Guest, GuestSpec, Host, firmware
from lab.wait import until

FIRMWARE = "/run/busy.rom"
COUNTER = 0x1000
# At the reset vector, in real mode: incl COUNTER; jmp back.
BUSY_LOOP = bytes([0x66, 0xff, 0x06, *COUNTER.to_bytes(2, "little"), 0xeb, 0xf9])


class Qemu(ABC):
    def __init__(self, host: Host, guest: Guest, patience_s: float) -> None:
        self.guest = guest
        self._host = host
        self._patience_s = patience_s

    @property
    def pid(self) -> int:
        return self.guest.pid

    @abstractmethod
    def progress(self) -> list[int]:
        """For each vCPU, a count that moves while the guest gets work done."""

    @abstractmethod
    def remove_vcpu(self) -> None:
        """Undoes add_vcpu()."""

    def add_vcpu(self) -> None:
        (slot,) = (cpu for cpu in self.guest.qmp("query-hotpluggable-cpus")
                   if "qom-path" not in cpu)
        self.guest.qmp("device_add", driver=slot["type"], id="added", **slot["props"])

    def migrate(self) -> None:
        self.guest = self._host.migrate(self.guest, 4 * self._patience_s)


class Bare(Qemu):
    """Runs two instructions, and so starts and migrates in a moment."""

    def __init__(self, host: Host, name: str, patience_s: float) -> None:
        firmware.at_reset(host, FIRMWARE, BUSY_LOOP)
        spec = GuestSpec(name, vcpus=1, max_vcpus=2, memory_mib=4, firmware=FIRMWARE)
        super().__init__(host, host.start_guests([spec])[0], patience_s)

    def progress(self) -> list[int]:
        dump = self.guest.qmp("human-monitor-command", **{"command-line": f"xp /1wx {COUNTER}"})
        return [int(dump.split()[-1], 16)]

    def remove_vcpu(self) -> None:
        """Only an operating system can give a CPU back, so this starts afresh."""
        self.guest.stop()
        (self.guest,) = self._host.start_guests([self.guest.spec])


class Linux(Qemu):
    def __init__(self, host: Host, guest: Guest, load: str, patience_s: float) -> None:
        super().__init__(host, guest, patience_s)
        # Detached, since a job would not survive a migration.
        guest.run(f"{{ {load}; }} >/dev/null 2>&1 &", patience_s)

    def progress(self) -> list[int]:
        return [int(ticks) for ticks in re.findall(r"cpu\d+ (\d+)", self.guest.read("/proc/stat"))]

    def add_vcpu(self) -> None:
        super().add_vcpu()
        cpu = self.guest.spec.vcpus
        self.guest.run(f"until echo 1 >/sys/devices/system/cpu/cpu{cpu}/online; do sleep 0.2; done"
                       f" && taskset -c {cpu} true", self._patience_s)

    def remove_vcpu(self) -> None:
        self.guest.qmp("device_del", id="added")
        until(lambda: len(self.guest.vcpu_tids()) == self.guest.spec.vcpus,
              f"{self.guest.name} to give a vCPU back", self._patience_s, 0.3)
