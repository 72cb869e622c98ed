# SPDX-License-Identifier: GPL-2.0-only
"""Like guests on one host, and the instruments that watch them."""

import random
import signal
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lab import GuestSpec, Host, Job, LabError

Metrics = dict[str, float]

VCPUS = 2
WARMUP_S = 1.0  # kvmsched's fairness remembers about this much. Every side gets the same.
SAMPLE_S = 1.5
HOLD_S = 0.1  # Of a shuffled placement, before the warm-up.
SKEW_S = 0.1  # About what the host takes to start a command.
LEAD_S = SKEW_S + HOLD_S + WARMUP_S  # For a workload that starts before the shuffle.
FOREVER = "--seconds 1e6"


def parse_metrics(text: str) -> Metrics:
    return {key: float(value) for key, value in (line.split("=") for line in text.split())}


def finish(job: Job) -> Metrics:
    status, stdout, stderr = job.wait()
    if status:
        raise LabError(f"a workload ended with status {status}: {stderr}")
    return parse_metrics(stdout)


class Window(NamedTuple):
    seconds: float
    used: list[float]  # CPU-seconds, for each guest.
    resting: float  # CPU-seconds, of the guests that take no part.
    idle: float  # CPU-seconds, of the guests' CPUs together.


class Rig:
    """The first guest is the one under test. Each guest has a cgroup of its own."""

    def __init__(self, host: Host, nr_guests: int, net: bool,
                 adapt: Callable[[Host, GuestSpec], GuestSpec] | None = None) -> None:
        self.host = host
        self.cpus = len(host.guest_cpus)
        specs = [GuestSpec(f"vm{n}", vcpus=VCPUS, net=net) for n in range(nr_guests)]
        self.guests = host.start_guests([adapt(host, spec) if adapt else spec for spec in specs])
        self.tids = [guest.vcpu_tids() for guest in self.guests]
        self.rng = random.Random()  # Seeded for each sample, alike on every side.
        # Once, on a quiet host: every side then gets the same amount between two barriers.
        self.work = int(finish(self.guests[0].start("calibrate --us 600"))["work"])
        self._loads: dict[int, Job] = {}
        self._busy: set[int] = set()

    def keep_busy(self, indices: Sequence[int]) -> None:
        """Has exactly these guests compute in user mode, on all their vCPUs."""
        # Starting a process in a guest is slow, so each load is stopped and continued instead.
        for index in self._busy.symmetric_difference(indices):
            if index not in self._loads:
                self._loads[index] = self.guests[index].start(f"compute {FOREVER}")
            else:
                self._loads[index].signal(signal.SIGCONT if index in indices else signal.SIGSTOP)
        self._busy = set(indices)
        if any(load.done() for load in self._loads.values()):
            raise LabError("a busy neighbour has ended")

    def shuffle_command(self, nr_guests: int) -> str:
        """Deals the first guests' vCPUs evenly over the CPUs, in random order."""
        tids = [tid for guest in self.tids[:nr_guests] for tid in guest]
        self.rng.shuffle(tids)
        return f"place --hold {HOLD_S} " + " ".join(
            f"{tid}={self.host.guest_cpus[n % self.cpus]}" for n, tid in enumerate(tids))

    def watch(self, nr_guests: int, seconds: float = SAMPLE_S, windows: int = 1,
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
