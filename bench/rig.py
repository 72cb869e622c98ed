# SPDX-License-Identifier: GPL-2.0-only
"""Like guests on one host, and the instruments that watch them."""

import random
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from lab import Guest, GuestSpec, Host, Job, LabError
from lab.process import TinyVm

Metrics = dict[str, float]

WARMUP_S = 1.0  # kvmsched's fairness remembers about this much. Every side gets the same.
HOLD_S = 0.1  # Of a shuffled placement, before the warm-up.
SKEW_S = 0.1  # About what the host takes to start a command.
LEAD_S = SKEW_S + HOLD_S + WARMUP_S  # For a workload that starts before the shuffle.
PATIENCE_S = 600
FOREVER = "--seconds 1e6"


class Size(NamedTuple):
    """Each guest is as wide as the host."""

    cpus: int = 2
    seconds: float = 1.5  # Of a sample, at least.


LAB_SIZE = Size()


def parse_metrics(text: str) -> Metrics:
    return {key: float(value) for key, value in (line.split("=") for line in text.split())}


def output_of(job: Job) -> str:
    status, stdout, stderr = job.wait(PATIENCE_S)
    if status:
        raise LabError(f"'{job.command}' ended with status {status}: {stderr or stdout}")
    return stdout


def finish(job: Job) -> Metrics:
    return parse_metrics(output_of(job))


class Window(NamedTuple):
    seconds: float
    used: list[float]  # CPU-seconds, for each guest.
    resting: float  # CPU-seconds, of the guests that take no part.
    idle: float  # CPU-seconds, of the guests' CPUs together.


class Rig:
    """The first guest is the one under test. Each guest has a cgroup of its own."""

    def __init__(self, host: Host, specs: Sequence[GuestSpec], seconds: float,
                 calibration: Metrics) -> None:
        self.host = host
        self.cpus = len(host.guest_cpus)
        self.seconds = seconds
        self.calibration = calibration  # A resumed run goes on with the same.
        self.cleanups = ExitStack()  # Of what would outlast the run on a real host.
        self.notes: dict[str, Any] = {}  # For the manifest.
        self.guests = host.start_guests(specs) if specs else []
        self.spares: dict[str, Guest] = {}
        self.small_vms: list[TinyVm] = []
        self.tids = [guest.vcpu_tids() for guest in self.guests]
        self.rng = random.Random()  # Seeded for each sample, alike on every side.
        # Once, on a quiet host: every side then gets the same amount between two barriers.
        if specs and "work" not in calibration:
            calibration["work"] = finish(self.guests[0].start("calibrate --us 600"))["work"]
        self.work = int(calibration.get("work", 0))
        self._loads: dict[Guest, Job] = {}
        self._busy: set[Guest] = set()

    def keep_busy(self, indices: Sequence[int]) -> None:
        """Has exactly these guests compute in user mode, on all their vCPUs."""
        # Starting a process in a guest is slow, so each load is stopped and continued instead.
        busy = {self.guests[index] for index in indices}
        for guest in self._busy ^ busy:
            if guest not in self._loads:
                self._loads[guest] = guest.start(f"compute {FOREVER}")
            else:
                self._loads[guest].signal(signal.SIGCONT if guest in busy else signal.SIGSTOP)
        self._busy = busy
        if any(load.done() for load in self._loads.values()):
            raise LabError("a busy neighbour has ended")

    def add_small_vms(self, count: int) -> None:
        """As wide as the host, and stopped until keep_small_busy()."""
        for number in range(count):
            self.small_vms.append(TinyVm(self.host, self.host.cgroup(f"small{number}"),
                                         f"--vcpus {self.cpus} 0-{self.cpus - 1}=busy-user"))
            self.small_vms[-1].job.signal(signal.SIGSTOP)
        self.notes["small_busy_vms"] = count

    def keep_small_busy(self, count: int) -> None:
        for number, vm in enumerate(self.small_vms):
            vm.job.signal(signal.SIGCONT if number < count else signal.SIGSTOP)

    def replace_first(self, guest: Guest) -> Guest:
        """Puts another guest under test, and returns the earlier one."""
        earlier, self.guests[0], self.tids[0] = self.guests[0], guest, guest.vcpu_tids()
        return earlier

    def shuffle_command(self, nr_guests: int) -> str:
        """Deals the first guests' vCPUs evenly over the CPUs, in random order."""
        tids = [tid for guest in self.tids[:nr_guests] for tid in guest]
        self.rng.shuffle(tids)
        return f"place --hold {HOLD_S} " + " ".join(
            f"{tid}={self.host.guest_cpus[n % self.cpus]}" for n, tid in enumerate(tids))

    def pin(self, cpu_of: Callable[[int, int], int] | None) -> None:
        """Given a guest's and a vCPU's index, cpu_of() gives one into `guest_cpus`. None unpins."""
        cpus = self.host.guest_cpus
        self.host.run(" && ".join(
            f"taskset -pc {cpus[cpu_of(guest, vcpu)] if cpu_of else ','.join(map(str, cpus))} {tid}"
            for guest, tids in enumerate(self.tids) for vcpu, tid in enumerate(tids)))

    def meter(self, cgroups: Sequence[str]) -> Callable[[], list[float]]:
        """Returns a function that tells how many CPUs each cgroup has used since this call."""
        def read() -> list[tuple[float, float]]:
            return [(int(self.host.read(f"{path}/cpu.stat").split()[1]) / 1e6, time.monotonic())
                    for path in cgroups]

        before = read()
        return lambda: [(late[0] - early[0]) / (late[1] - early[1])
                        for early, late in zip(before, read())]

    def watch(self, nr_guests: int, seconds: float, windows: int = 1,
              stacking: bool = False) -> tuple[list[Window], Metrics]:
        """Shuffles the first guests, warms up, and samples their CPU time and their stacking."""
        cpus = self.host.guest_cpus
        sources = [guest.cgroup for guest in self.guests] + [f"idle:{n}" for n in cpus]
        command = (f"cputime --warmup {WARMUP_S} --seconds {seconds} --windows {windows} "
                   + " ".join(sources))
        if stacking:
            vms = " ".join(",".join(map(str, tids)) for tids in self.tids[:nr_guests])
            command += (f" & stacking --warmup {WARMUP_S} --seconds {seconds * windows} {vms}"
                        " && wait $!")
        raw = finish(self.host.start(f"{self.shuffle_command(nr_guests)} && {{ {command}; }}"))

        def window(number: int) -> Window:
            used = [raw.pop(f"used.{number}.{n}") for n in range(len(sources))]
            return Window(raw.pop(f"seconds.{number}"), used[:nr_guests],
                          sum(used[nr_guests:-len(cpus)]), sum(used[-len(cpus):]))

        return [window(number) for number in range(windows)], raw
