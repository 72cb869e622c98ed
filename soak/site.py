# SPDX-License-Identifier: GPL-2.0-only
"""What the faults strike: a host with kvmsched and busy guests, some of them under limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab import GuestSpec, Host, Machine, boot
from lab.process import TinyVm

from .daemon import Daemon
from .qemu import Bare, Linux, Qemu

QUOTA_CPUS = 0.2
# Each name is a cgroup. Linux guests and the faults' own load would crawl with the usual weight.
WEIGHTS = {"light": 100, "heavy": 200, "capped": 400, "chatty": 100,
           "mobile": 400, "wired": 200, "load": 800}
TINY_VMS = {"light": "0-1=busy-user", "heavy": "0-1=busy-user", "capped": "0-1=busy",
            "chatty": "0=ipi:1"}


class Site:
    """No wait lasts much longer than `patience_s`."""

    def __init__(self, host: Host, linux: bool, patience_s: float) -> None:
        self.host = host
        self.cpus = host.guest_cpus
        self.cpu_list = ",".join(map(str, self.cpus))
        self.patience_s = patience_s
        self.tiny: dict[str, TinyVm] = {}
        self.qemus: list[Qemu] = []  # The first can migrate, and has room for one more vCPU.
        self._linux = linux
        # With a cpuset of its own, a task whose CPU goes offline cannot fall back to CPU 0.
        self.groups = {name: host.cgroup(name, cpuset_cpus=self.cpu_list) for name in WEIGHTS}
        self.set_limits()
        self.daemon = Daemon(host, patience_s)
        self.start_guests()

    def set_limits(self) -> None:
        for name, group in self.groups.items():
            self.host.write(f"{group}/cpu.weight", str(WEIGHTS[name]))
            quota = f"{QUOTA_CPUS * 100000:.0f}" if name == "capped" else "max"
            self.host.write(f"{group}/cpu.max", f"{quota} 100000")

    def guests(self) -> dict[str, TinyVm | Qemu]:
        return {**self.tiny, **{qemu.guest.name: qemu for qemu in self.qemus}}

    def start_guests(self) -> None:
        # QEMU first, while it has the CPUs to itself.
        self.qemus = (self._boot_linux() if self._linux
                      else [Bare(self.host, "mobile", self.patience_s)])
        self.tiny = {name: TinyVm(self.host, self.groups[name], f"--vcpus 2 {behaviours}")
                     for name, behaviours in TINY_VMS.items()}

    def _boot_linux(self) -> list[Qemu]:
        mobile, wired = self.host.start_guests([GuestSpec("mobile", max_vcpus=3),
                                                GuestSpec("wired", net=True)])
        loads = {mobile: "compute --seconds 1e6",
                 wired: f"busybox ping -i 0.2 {wired.host_address} & barrier block --seconds 1e6"}
        return [Linux(self.host, guest, load, self.patience_s) for guest, load in loads.items()]

    def stop_guests(self) -> None:
        while self.tiny:
            self.tiny.popitem()[1].kill()
        while self.qemus:
            self.qemus.pop().guest.stop()


@contextmanager
def open_site(kernel: str, linux: bool, patience_s: float) -> Iterator[Site]:
    """The guests' two CPUs are threads of one core, so that there is SMT to switch off."""
    with boot(Machine(cpus=2, threads=2, kernel=kernel, memory_mib=2048)) as host:
        yield Site(host, linux, patience_s)
