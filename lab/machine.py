# SPDX-License-Identifier: GPL-2.0-only
"""The shape of an emulated host, and the QEMU options that give it."""

from dataclasses import dataclass
from pathlib import Path

from .report import LabError

# Pause-loop exits need both pause-filter and pfthreshold, which the emulator only has if forced.
CPU_MODEL = ("qemu64,+svm,+npt,+pause-filter,+pfthreshold,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp,"
             "x-force-features=on")
# AMD describes threads in CPUID leaves that the model ends short of.
SMT_FEATURES = ",+topoext,xlevel=0x8000001e"


@dataclass(frozen=True)
class Machine:
    cpus: int = 2  # For guests. CPU 0 is extra, and shares the first cache.
    threads: int = 1  # In each core.
    caches: int = 1  # Last-level caches in all; each node has at least one.
    nodes: int = 1
    kernel: str = "7.3"
    memory_mib: int = 3072
    cmdline: str = ""
    load_kvm: bool = True
    cgroup_v1: bool = False  # Puts the cpu controller in a v1 hierarchy.
    layers: tuple[Path, ...] = ()  # Trees in the cache, laid over the root of host and guests.

    def __post_init__(self) -> None:
        if min(self.cpus, self.threads, self.caches, self.nodes) < 1:
            raise LabError("cpus, threads, caches and nodes must be at least 1")
        if self._sockets % self.nodes or self.cpus % (self._sockets * self.threads):
            raise LabError(f"{self.cpus} CPUs do not divide evenly into {self.nodes} nodes, "
                           f"{self._sockets} caches and cores of {self.threads} threads")

    @property
    def _sockets(self) -> int:
        return max(self.caches, self.nodes)

    def qemu_args(self) -> list[str]:
        # A socket for each cache. QEMU wants them alike, so each has a slot for an extra core,
        # and all but CPU 0 of those stay empty. Linux numbers the rest from 1, without gaps.
        cores = self.cpus // (self._sockets * self.threads) + 1
        args = ["-cpu", CPU_MODEL + (SMT_FEATURES if self.threads > 1 else ""),
                "-m", str(self.memory_mib // self.nodes * self.nodes),
                "-smp", f"1,sockets={self._sockets},cores={cores},threads={self.threads},"
                        f"maxcpus={self._sockets * cores * self.threads}"]
        for socket in range(self._sockets):
            for core in range(1, cores):
                for thread in range(self.threads):
                    args += ["-device", f"qemu64-x86_64-cpu,socket-id={socket},core-id={core},"
                                        f"thread-id={thread}"]
        return args + (self._numa_args() if self.nodes > 1 else [])

    def _numa_args(self) -> list[str]:
        args = []
        for node in range(self.nodes):
            args += ["-object",
                     f"memory-backend-ram,id=ram{node},size={self.memory_mib // self.nodes}M",
                     "-numa", f"node,nodeid={node},memdev=ram{node}"]
        for socket in range(self._sockets):
            node = socket * self.nodes // self._sockets
            args += ["-numa", f"cpu,node-id={node},socket-id={socket}"]
        return args
