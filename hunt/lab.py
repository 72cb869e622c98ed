# SPDX-License-Identifier: GPL-2.0-only
"""Puts a described host on the lab, with the program in tests/vm/tools/tenants.

Each step is one command for all tenants, since a command is slow in the emulator, and since time
there does not wait for the driver.
"""

import itertools
import json
import re
import shlex
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from typing import Any, get_args

from lab import Host, Job, LabError, Lockstep, Machine

from .model import Behaviour, Change, Group, HostSpec, Kernel, Tenant, Topology
from .run import WINDOW_S, Run, TenantRun, ThreadRun, windows_in

CGROUP_MODE = "/sys/kernel/debug/sched/cgroup_mode"
HALT_POLL_NS = "/sys/module/kvm/parameters/halt_poll_ns"
CONFIG = "/tmp/hunt.conf"  # For `kvmsched run --config`.
QUOTA_PERIOD_US = 100_000
PATIENCE_S = 1800

_numbers = itertools.count()


def machine_for(topology: Topology, lockstep: Lockstep = Lockstep()) -> Machine:
    return Machine(cpus=topology.cpus, threads=topology.threads, caches=topology.caches,
                   nodes=topology.nodes, distances=topology.distances, partitioned=True,
                   lockstep=lockstep)


@contextmanager
def kernel_set_to(host: Host, kernel: Kernel) -> Iterator[None]:
    """kvmsched takes the rule for shares from the kernel, so start it inside this block."""
    mode, poll_ns = re.findall(r"\((\w+)\)", host.read(CGROUP_MODE))[0], host.read(HALT_POLL_NS)
    host.write(CGROUP_MODE, "smp" if kernel.share_by == "vm" else "concur")
    host.write(HALT_POLL_NS, str(1000 * kernel.halt_poll_us))
    try:
        yield
    finally:
        with suppress(LabError):  # The host may have gone, and that has been reported.
            host.write(CGROUP_MODE, mode)
            host.write(HALT_POLL_NS, poll_ns)


def _roles(tenant: Tenant, rng: Random) -> Iterator[str]:
    """In the order of the fields of actor.h's struct role."""
    first = 0
    for threads in tenant.threads:
        tick_ns = round(1e9 / threads.tick_hz) if threads.tick_hz else 0
        common_seed = rng.getrandbits(32)
        for _ in range(threads.count):
            yield " ".join(map(str, [
                get_args(Behaviour).index(threads.does),
                *(1000 * us for us in threads.work_us + threads.rest_us), int(threads.paced),
                common_seed if threads.together else rng.getrandbits(32),
                tick_ns, round(tick_ns * rng.random()), first, threads.count,
                round(1e9 * tenant.start_s)]))
        first += threads.count


def _thread_run(raw: dict[str, Any]) -> ThreadRun:
    """The kernel counts a wait only when it ends, so what overfills a window began before it."""
    ran: list[float] = []
    waited: list[float] = []
    earlier = 0.0
    for ran_us, waited_us in reversed(raw["windows_us"]):
        ran.append(ran_us / 1e6 / WINDOW_S)
        earlier += waited_us / 1e6 / WINDOW_S
        waited.append(min(earlier, max(0, 1 - ran[-1])))
        earlier -= waited[-1]
    return ThreadRun(ran[::-1], waited[::-1], raw["longest_wait_us"] / 1000, raw["steps"])


def _with_input(command: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{command} <<'END'", *lines, "END"])


class Deployment:
    """The tenants of a host, in their cgroups. They sleep until play() or run()."""

    def __init__(self, host: Host, spec: HostSpec) -> None:
        self.host = host
        self.spec = spec
        self.tids: dict[str, list[int]] = {}  # Of each tenant's vCPUs or threads.
        self._cast = f"/dev/shm/tenants{next(_numbers)}"
        self._log = f"{self._cast}.log"

    def _run_all(self, commands: Sequence[str]) -> str:
        return self.host.run_all(commands, PATIENCE_S).stdout

    def _settings(self, spec: HostSpec, group: Group) -> dict[str, str]:
        """The command that makes each. A cpuset with tasks cannot be emptied, so all are listed."""
        path = self.host.path_of(group.path)
        quota = round(group.quota * QUOTA_PERIOD_US) if group.quota else "max"
        cpus = ",".join(str(self.host.guest_cpus[cpu])
                        for cpu in sorted(spec.allowed_cpus()[group.path]))
        return {"weight": f"echo {int(not group.weight)} >{path}/cpu.idle"
                          + f"; echo {group.weight} >{path}/cpu.weight" * bool(group.weight),
                "quota": f"echo {quota} {QUOTA_PERIOD_US} >{path}/cpu.max",
                "cpuset": f"echo {cpus} >{path}/cpuset.cpus"}

    def _make_groups(self) -> Iterator[str]:
        groups = self.spec.groups
        yield "mkdir -p " + " ".join(self.host.path_of(group.path) for group in groups)
        for parent in dict.fromkeys(group.parent for group in groups):
            yield f"echo +cpu +cpuset >{self.host.path_of(parent)}/cgroup.subtree_control"
        for group in groups:
            yield from (command for setting, command in self._settings(self.spec, group).items()
                        if getattr(group, setting) != getattr(Group, setting))

    def start(self) -> None:
        host, tenants = self.host, self.spec.tenants
        if len(host.guest_cpus) != self.spec.machine.cpus:
            raise LabError(f"the host has {len(host.guest_cpus)} CPUs for guests, "
                           f"and its description {self.spec.machine.cpus}")
        cast = [f"{host.path_of(tenant.group)} {int(tenant.kind == 'vm')} {tenant.width} "
                + " ".join("0" if pin is None else str(host.guest_cpus[pin] + 1)
                           for _, pin in tenant.each_thread()) for tenant in tenants]
        try:
            output = self._run_all([*self._make_groups(), _with_input(
                f"tenants start {self._cast} {len(tenants)} 2>{self._log}", cast)])
        except LabError as error:
            error.add_note(host.run(f"cat {self._log}", check=False).stdout)
            raise
        self.tids = {tenant.name: list(map(int, line.split()))
                     for tenant, line in zip(tenants, output.splitlines(), strict=True)}
        self._run_all([command for tenant in tenants if tenant.kind == "vm"
                       for command in host.libvirt_commands(tenant.group, self.tids[tenant.name])])

    def stop(self) -> None:
        """A parent group stays if the caller has put something else into it."""
        paths = [self.host.path_of(tenant.group) for tenant in self.spec.tenants]
        others = [self.host.path_of(group.path) for group in reversed(self.spec.groups)]
        self._run_all([
            *(f"echo 1 >{path}/cgroup.kill" for path in paths),
            f"while grep -qx 'populated 1' {' '.join(f'{path}/cgroup.events' for path in paths)}; "
            "do sleep 0.02; done",
            f"find {' '.join(paths)} -type d -delete", f"rmdir {' '.join(others)} || :",
            f"rm -f {self._cast} {self._log}"])

    def _play(self) -> str:
        rng = Random(self.spec.seed)
        return _with_input(f"tenants play {self._cast}",
                           [role for tenant in self.spec.tenants for role in _roles(tenant, rng)])

    def play(self, spec: HostSpec | None = None) -> None:
        """Starts the load, or changes it to that of a host whose tenants have the same widths."""
        if spec:
            old, new = ([(tenant.name, tenant.width) for tenant in each.tenants]
                        for each in (self.spec, spec))
            if old != new:
                raise LabError("only what tenants do can change, and not their names or widths")
            self.spec = spec
        self._run_all([self._play()])

    def park(self) -> None:
        """Has all tenants sleep, without ticks."""
        self._run_all([f"tenants park {self._cast}"])

    def measure_command(self, warmup_s: float, seconds: float) -> str:
        """For a caller that measures something else meanwhile. parse() takes its output."""
        return f"tenants measure {self._cast} {warmup_s} {WINDOW_S} {windows_in(seconds)}"

    def parse(self, output: str) -> Run:
        run = {}
        for tenant, raw in zip(self.spec.tenants, json.loads(output), strict=True):
            if tenant.end_s is None and any(each["has_ended"] for each in raw["threads"]):
                raise LabError(f"{tenant.name} has ended: {self.host.read(self._log)}")
            run[tenant.name] = TenantRun(
                list(map(_thread_run, raw["threads"])), raw["wakeups"],
                {float(percent): us / 1000 for percent, us in raw["wakeup_us"].items()})
        return run

    def measure(self, warmup_s: float, seconds: float) -> Run:
        return self.parse(self._run_all([self.measure_command(warmup_s, seconds)]))

    def config(self, spec: HostSpec) -> str:
        """The text of kvmsched's configuration for a host."""
        def section(tenant: Tenant) -> str:
            if tenant.kind == "service":
                return f"[service {tenant.group.rpartition('/')[2]}]\nreserve = {tenant.reserve}\n"
            return (f"[cgroup {self.host.path_of(tenant.group)}]\nreserve = {tenant.reserve}\n"
                    f"class = {tenant.class_}\nlimit = {tenant.limit or 'none'}\n")

        return "".join(section(each) for each in spec.tenants
                       if each.reserve or each.limit or each.class_ != "normal")

    def grant_terms(self, daemon: Job) -> None:
        """Gives the reservations, limits and classes to a kvmsched that reads CONFIG."""
        def has_reserved() -> bool:
            status = json.loads(self.host.run("kvmsched status --json").stdout)
            granted = status["daemon"]["reservations"] + status["daemon"]["services"]
            return len(granted) == len(reserving)

        reserving = [vm for vm in self.spec.tenants if vm.reserve]
        config = self.config(self.spec)
        if config or self.host.read(CONFIG):
            self.host.write(CONFIG, config)
            daemon.signal(signal.SIGHUP)
            self.host.run("sleep 1.1")  # The daemon looks for new VMs once a second.
            self.host.clock.until(has_reserved, "the reservations")

    def _command_for(self, change: Change, after: HostSpec, daemon: Job | None) -> str:
        if change.is_of_group:
            group = next(group for group in after.groups if group.path == change.target)
            return self._settings(after, group)[change.setting]
        if not daemon:
            return ":"
        return f"echo {shlex.quote(self.config(after))} >{CONFIG}; kill -HUP {daemon.pid}"

    def _timeline(self, daemon: Job | None) -> Iterator[str]:
        events = [(tenant.end_s, f"echo 1 >{self.host.path_of(tenant.group)}/cgroup.kill")
                  for tenant in self.spec.tenants if tenant.end_s]
        state = self.spec
        for change in self.spec.changes:
            state = state.after(change)
            events.append((change.at_s, self._command_for(change, state, daemon)))
        last_s = 0.0
        for at_s, command in sorted(events, key=lambda event: event[0]):
            if at_s < self.spec.end_s:
                yield f"sleep {at_s - last_s:.3f}; " * (at_s > last_s) + command
                last_s = at_s

    def run(self, daemon: Job | None = None) -> Run:
        """Plays the whole description once, with its changes. `daemon` is kvmsched, if it runs."""
        if daemon:
            self.grant_terms(daemon)
        return self.parse(self._run_all([
            self._play(), "{ :", *self._timeline(daemon), "} &",
            self.measure_command(self.spec.warmup_s, self.spec.seconds), "wait $!",
            f"tenants park {self._cast}"]))


@contextmanager
def deploy(host: Host, spec: HostSpec) -> Iterator[Deployment]:
    """It leaves the kernel's manner to kernel_set_to(), so that hosts can share one kvmsched."""
    deployment = Deployment(host, spec)
    try:
        deployment.start()
        yield deployment
    except BaseException:
        with suppress(LabError):
            deployment.stop()
        raise
    deployment.stop()
