# SPDX-License-Identifier: GPL-2.0-only
"""Linux guests and tiny neighbours on one host, and the instruments that watch them."""

import posixpath
import random
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from hunt.lab import CGROUP_MODE, Deployment
from lab import Guest, GuestSpec, Host, Job, LabError
from lab.process import TinyVm

from .mixes import Mix, Vm, describe

Metrics = dict[str, float]

WARMUP_S = 0.4  # Every side gets the same.
HOLD_S = 0.05  # Of a shuffled placement, before the warm-up.
SKEW_S = 0.05  # About what the host takes to start a command.
LEAD_S = SKEW_S + HOLD_S + WARMUP_S  # For a workload that starts before the shuffle.
PATIENCE_S = 600
FOREVER = "--seconds 1e6"
STACKING_SAMPLES = 200  # Enough to tell whether 2% of them are stacked.
STEP_US = 500  # Of computing, between two meetings of a workload's threads.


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
    """In CPUs."""

    guests: list[float]
    neighbours: list[float]
    idle: float
    lost_to_moves: float
    service: float = 0  # A cgroup of the host's own tasks.

    def of_host(self, cpus: int) -> Metrics:
        return {"busy": 1 - self.idle / cpus, "moves": self.lost_to_moves / cpus}


class Neighbour(NamedTuple):
    shape: Vm
    process: TinyVm
    tids: list[int]


class Rig:
    """The first guest is the one under test. Each VM has cgroups as libvirt would make them."""

    def __init__(self, host: Host, specs: Sequence[GuestSpec], seconds: float,
                 calibration: Metrics, seed: int = 1) -> None:
        self.host = host
        self.cpus = len(host.guest_cpus)
        self.seconds = seconds
        self.warmup_s = WARMUP_S
        self.seed = seed
        self.side = ""  # Whose turn it is.
        self.calibration = calibration  # A resumed run goes on with the same.
        self.cleanups = ExitStack()  # Of what would outlast the run on a real host.
        self.notes: dict[str, Any] = {"mixes": []}  # For the manifest, which shares the list.
        self.guests = self.start_guests(specs) if specs else []
        if not specs:  # A stopped VM is not found, and kvmsched attaches its probes only for one.
            TinyVm(host, host.cgroup("halted"), "--vcpus 1")
        self.spares: dict[str, Guest] = {}
        self.residents: dict[str, Job] = {}  # Programs that stay in the first guest.
        self.neighbours: list[Neighbour] = []  # Those that run.
        self.deployment: Deployment | None = None  # The neighbours of an everyday host.
        self.tids = [guest.vcpu_tids() for guest in self.guests]
        self.rng = random.Random()  # Seeded for each sample, alike on every side.
        # From a vCPU's position among all and their number, to an index into `guest_cpus`.
        self.pinning: Callable[[int, int], int] | None = None
        # The kernel's rule for shares. Without modes, a weight counts once for a whole VM.
        self.weighs_vcpus = "(concur)" in host.run(f"cat {CGROUP_MODE}", check=False).stdout
        # Once, on a quiet host: every side then gets the same amount between two barriers.
        if specs and "work" not in calibration:
            calibration["work"] = finish(self.guests[0].start(f"calibrate --us {STEP_US}"))["work"]
        self.work = int(calibration.get("work", 0))
        self._loads: dict[Guest, Job] = {}
        self._busy: set[Guest] = set()
        self._made: dict[tuple[Vm, int], Neighbour] = {}

    @property
    def lead_s(self) -> float:
        """LEAD_S, for a scenario that may have changed the warm-up."""
        return LEAD_S - WARMUP_S + self.warmup_s

    @contextmanager
    def samples_of(self, seconds: float) -> Iterator[None]:
        usual, self.seconds = self.seconds, seconds
        try:
            yield
        finally:
            self.seconds = usual

    def start_guests(self, specs: Sequence[GuestSpec]) -> list[Guest]:
        guests = self.host.start_guests(specs)
        for guest in guests:
            self.host.divide_like_libvirt(guest.cgroup, guest.vcpu_tids())
        return guests

    def keep_busy(self, indices: Sequence[int]) -> None:
        """Has exactly these guests compute in user mode, on all their vCPUs."""
        # Starting a process in a guest is slow, so each load is stopped and continued instead.
        busy = {self.guests[index] for index in indices}
        for guest in self._busy ^ busy:
            if guest not in self._loads:
                self._loads[guest] = guest.start(f"compute --work {self.work} {FOREVER}")
            else:
                self._loads[guest].signal(signal.SIGCONT if guest in busy else signal.SIGSTOP)
        self._busy = busy
        if any(load.done() for load in self._loads.values()):
            raise LabError("a busy neighbour has ended")

    def _make(self, shape: Vm) -> Neighbour:
        behaviour = f"duty:{shape.duty}" if shape.duty < 100 else "busy-user"
        # Weights compare only among the children of one cgroup.
        parent = posixpath.dirname(self.guests[0].cgroup) if self.guests else ""
        vm = TinyVm(self.host,
                    self.host.cgroup(posixpath.join(parent, f"neighbour{len(self._made)}")),
                    f"--vcpus {shape.vcpus} 0-{shape.vcpus - 1}={behaviour}")
        vm.job.signal(signal.SIGSTOP)
        self.host.divide_like_libvirt(vm.group, vm.tids)
        return Neighbour(shape, vm, vm.tids)

    def _signal_neighbours(self, name: str) -> None:
        if self.neighbours:
            self.host.run(f"kill -{name} " + " ".join(
                str(each.process.pid) for each in self.neighbours))

    def populate(self, mix: Mix) -> None:
        """Has exactly these neighbours run. Others are stopped, and kept for later."""
        self._signal_neighbours("STOP")
        self.neighbours, copies = [], Counter[Vm]()
        for shape in mix:
            copies[shape] += 1
            if (shape, copies[shape]) not in self._made:
                self._made[shape, copies[shape]] = self._make(shape)
            self.neighbours.append(self._made[shape, copies[shape]])
        self._signal_neighbours("CONT")
        if mix and (text := describe(mix)) not in self.notes["mixes"]:
            self.notes["mixes"].append(text)

    def replace_first(self, guest: Guest) -> Guest:
        """Puts another guest under test, and returns the earlier one."""
        earlier, self.guests[0], self.tids[0] = self.guests[0], guest, guest.vcpu_tids()
        return earlier

    def shuffle_command(self, nr_guests: int) -> str:
        """Deals the vCPUs of the first guests and the neighbours evenly over the CPUs, in random
        order and for a moment. With a pinning, it pins them instead."""
        cpus = self.host.guest_cpus
        vms = [*self.tids[:nr_guests], *(each.tids for each in self.neighbours),
               *(self.deployment.tids.values() if self.deployment else ())]
        tids = [tid for vm in vms for tid in vm]
        if self.pinning:
            return " && ".join(f"taskset -pc {cpus[self.pinning(n, len(tids))]} {tid} >/dev/null"
                               for n, tid in enumerate(tids))
        self.rng.shuffle(tids)
        return f"place --hold {HOLD_S} " + " ".join(
            f"{tid}={cpus[n % self.cpus]}" for n, tid in enumerate(tids))

    def unpin(self) -> None:
        self.pinning = None
        self.host.run(" && ".join(
            f"taskset -pc {','.join(map(str, self.host.guest_cpus))} {tid}"
            for vm in [*self.tids, *(each.tids for each in self._made.values())] for tid in vm))

    def meter(self, cgroups: Sequence[str]) -> Callable[[], list[float]]:
        """Returns a function that tells how many CPUs each cgroup has used since this call."""
        def read() -> list[float]:
            files = " ".join(f"{path}/cpu.stat" for path in cgroups)
            words = self.host.run(f"echo $EPOCHREALTIME; head -qn1 {files}").stdout.split()
            return [float(words[0]), *(int(usec) / 1e6 for usec in words[2::2])]

        def used() -> list[float]:
            seconds, *grown = (late - early for early, late in zip(before, read()))
            return [each / seconds for each in grown]

        before = read()
        return used

    def watch(self, nr_guests: int, seconds: float, windows: int = 1,
              stacking: bool = False, service: str = "") -> tuple[list[Window], Metrics]:
        """Shuffles, warms up, and samples CPU time, and the stacking of the first guests.
        `service` is the path of one more cgroup to sample."""
        groups = [*(guest.cgroup for guest in self.guests[:nr_guests]),
                  *(each.process.group for each in self.neighbours)]
        sources = [*groups, *(f"idle:{cpu}" for cpu in self.host.guest_cpus), "moves"]
        sources += [service] if service else []
        command = (f"cputime --warmup {self.warmup_s} --seconds {seconds} --windows {windows} "
                   + " ".join(sources))
        if stacking:
            vms = " ".join(",".join(map(str, tids)) for tids in self.tids[:nr_guests])
            command += (f" & stacking --warmup {self.warmup_s} --seconds {seconds * windows} "
                        f"--gap {seconds * windows / STACKING_SAMPLES} {vms} && wait $!")
        raw = finish(self.host.start(f"{self.shuffle_command(nr_guests)} && {{ {command}; }}"))

        def window(number: int) -> Window:
            length = raw.pop(f"seconds.{number}")
            used = [raw.pop(f"used.{number}.{n}") / length for n in range(len(sources))]
            of_service, lost = used.pop() if service else 0, used.pop()
            return Window(used[:nr_guests], used[nr_guests:len(groups)], sum(used[len(groups):]),
                          lost, of_service)

        return [window(number) for number in range(windows)], raw
