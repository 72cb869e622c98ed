# SPDX-License-Identifier: GPL-2.0-only
"""Linux guests among the many light VMs of an everyday host, as hunt's generator draws them."""

import dataclasses
import functools
import itertools
import statistics
from collections.abc import Mapping, Sequence

from hunt.generator import draw_neighbours
from hunt.lab import deploy, kernel_set_to
from hunt.model import HostSpec, Kernel, Threads, Topology
from hunt.run import Run, ThreadRun
from lab import GuestSpec, Host

from . import sharing
from .experiment import Boot, Case
from .ideal import Claim, max_min_shares
from .mixes import Vm
from .rig import Metrics, Rig, finish, output_of
from .servers import Server

VCPUS_PER_CPU = 4
PROXMOX = Kernel(share_by="vm", halt_poll_us=0)
TOP_LOAD = 1.5
# In a second, at TOP_LOAD. Emulating a wake-up takes about 0.6 ms, so hosts with more are left out.
MOST_WAKEUPS_PER_CPU = 1000
NEVER_RESTS = 0.9  # Of a sample, runnable. The kernel has not yet counted a wait that goes on.
REQUEST_SAMPLES = 3  # A 99th percentile needs a longer sample than a throughput does.


def among_the_vms(host: Host, spec: GuestSpec) -> GuestSpec:
    """In the neighbours' slice. Beside it, a guest would weigh as much as all of them together."""
    return dataclasses.replace(spec, cgroup=f"machine/linux-{spec.name}")


def set_kernel(kernel: Kernel, rig: Rig) -> None:
    rig.cleanups.enter_context(kernel_set_to(rig.host, kernel))
    rig.weighs_vcpus = kernel.share_by == "vcpu"


def summary(run: Run) -> Metrics:
    """Steal is the part of the time for which the VMs wanted a CPU that they had to wait."""
    vms = run.values()
    cpus, steal = sum(vm.cpus for vm in vms), sum(vm.steal for vm in vms)
    wakeups = [vm.wakeup_ms[99] for vm in vms if vm.wakeups]
    return {"others.cpus": cpus, "others.steal": steal / (cpus + steal),
            "others.median_p99_ms": statistics.median(wakeups), "others.worst_p99_ms": max(wakeups),
            "others.longest_wait_ms": max(vm.longest_wait_ms for vm in vms)}


def _wanted(threads: Threads, thread: ThreadRun, speed: float) -> float:
    """A thread that keeps up with its bursts rests between them, and is content however long it
    waited. Any other also wanted the time for which it waited, as far as it had work for that."""
    ran, waited = statistics.fmean(thread.ran), statistics.fmean(thread.waited)
    if threads.duty < 1 and ran + waited < NEVER_RESTS:
        return ran
    return max(ran, min(ran + waited, threads.duty / speed))


def fair_share(spec: HostSpec, run: Run, vcpus: int) -> float:
    """The CPUs that a busy guest was owed, by what its neighbours were measured to want. That is
    more than their nominal work, since exits, cold caches and busy SMT siblings take time."""
    speed = spec.machine.capacity / spec.machine.cpus
    claims = [(vcpus, float(vcpus)), *(
        (vm.width, sum(_wanted(threads, thread, speed) for (threads, _), thread
                       in zip(vm.each_thread(), run[vm.name].threads, strict=True)))
        for vm in spec.tenants)]
    return max_min_shares(spec.machine.cpus, [
        Claim(width if spec.kernel.share_by == "vcpu" else 1, want) for width, want in claims])[0]


@dataclasses.dataclass(frozen=True)
class Everyday:
    """The first guest runs our workloads. `servers` maps the index of a guest to what it serves."""

    machine: Topology
    guests: Sequence[int]  # The vCPUs of each.
    servers: Mapping[int, Server]
    kernel: Kernel = PROXMOX

    def neighbours(self, seed: int, load: float) -> HostSpec:
        """The first that the emulator can afford, from that seed on. Any load has the same VMs."""
        def draw(seed: int, load: float) -> HostSpec:
            return draw_neighbours(seed, self.machine, VCPUS_PER_CPU, load, self.kernel)

        return next(draw(each, load) for each in itertools.count(seed)
                    if draw(each, TOP_LOAD).wakeups_per_s
                    <= MOST_WAKEUPS_PER_CPU * self.machine.cpus)

    def boot(self, cases: Mapping[str, Case]) -> Boot:
        return Boot(cases, self.machine.cpus, self.guests, self.prepare,
                    caches=self.machine.caches, threads=self.machine.threads)

    def prepare(self, rig: Rig) -> None:
        set_kernel(self.kernel, rig)
        for index, server in self.servers.items():
            server.prepare(rig, rig.guests[index])
        spec = self.neighbours(rig.seed, 1)
        rig.notes["neighbours"] = {"seed": spec.seed, "vcpus": [vm.width for vm in spec.tenants]}
        rig.deployment = rig.cleanups.enter_context(deploy(rig.host, spec))

    def play(self, load: float, rig: Rig) -> None:
        """The VMs follow from the run's seed, and the times of their bursts from the sample's."""
        assert rig.deployment
        rig.deployment.play(dataclasses.replace(self.neighbours(rig.seed, load),
                                                seed=rig.rng.getrandbits(31)))

    def beside(self, load: float, rig: Rig, case: Case) -> Metrics:
        """Runs a case among the neighbours, and adds their figures and the first guest's share."""
        if not load:
            return case(rig)
        assert rig.deployment
        self.play(load, rig)
        watcher = rig.host.start(rig.deployment.measure_command(rig.lead_s, rig.seconds))
        metrics = case(rig)
        run = rig.deployment.parse(output_of(watcher))
        rig.deployment.park()
        return metrics | summary(run) | {
            "share": fair_share(rig.deployment.spec, run, self.guests[0])}

    def _ask(self, rig: Rig) -> Metrics:
        clients = {index: server.ask(rig, rig.guests[index], rig.lead_s, rig.seconds)
                   for index, server in self.servers.items()}
        (window,), _ = rig.watch(len(rig.guests), rig.seconds)
        return window.of_host(rig.cpus) | {
            f"{self.servers[index].name}.{metric}": value for index, client in clients.items()
            for metric, value in (finish(client) | {"cpus": window.guests[index]}).items()}

    def requests(self, load: float, rig: Rig) -> Metrics:
        """All servers at once, as they add little to the load."""
        with rig.samples_of(REQUEST_SAMPLES * rig.seconds):
            return self.beside(load, rig, self._ask)

    def floor(self, rig: Rig) -> Metrics:
        """Nothing waits, but every sibling is busy: the guests have the first thread of each core
        to themselves, and a busy VM has the second."""
        def confine(pid: int, cpus: Sequence[int]) -> None:
            rig.host.run(f"taskset -apc {','.join(map(str, cpus))} {pid}")

        cpus = rig.host.guest_cpus
        rig.populate([Vm(len(cpus) // 2)])
        rig.host.run(" && ".join(f"taskset -pc {cpu} {tid}"
                                 for cpu, tid in zip(cpus[1::2], rig.neighbours[0].tids)))
        for guest in rig.guests:
            confine(guest.pid, cpus[::2])
        metrics = self.requests(0, rig)
        rig.populate([])
        for guest in rig.guests:
            confine(guest.pid, cpus)
        return metrics

    def workload(self, name: str, load: float, rig: Rig) -> Metrics:
        return self.beside(load, rig, functools.partial(sharing.measure, name, sharing.fixed([])))
