# SPDX-License-Identifier: GPL-2.0-only
"""One description of a host and its load, for the simulator and the lab alike.

docs/hunt.md says what each field means. A value that exists is valid: each class checks itself.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

TICK_US = 10  # Of work, in each tick.
SMT_SPEED = 0.6  # Of a CPU whose sibling is busy, as the lab assumes.
MAX_CPUS = 1024
MAX_THREADS = 1024  # Of one tenant.
MAX_US = 10**9
MAX_SECONDS = 3600
LOCAL_DISTANCE, REMOTE_DISTANCE = 10, 20  # As the kernel has them where the firmware is silent.
NAME = r"[A-Za-z0-9][\w-]{0,63}"  # Names go into paths, commands and kvmsched's configuration.

Span = tuple[int, int]
Cpus = tuple[int, ...]
Behaviour = Literal["ticks", "computes", "bursts", "spins", "blocks"]
Class = Literal["normal", "latency", "throughput", "spare"]
Setting = Literal["weight", "quota", "cpuset", "reserve", "class", "limit"]
GROUP_SETTINGS = ("weight", "quota", "cpuset")


class BadHost(ValueError):
    """A description that cannot be run. The message names the cause."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise BadHost(complaint)


def _within(name: str, value: float, least: float, most: float) -> None:
    require(least <= value <= most, f"{name} is {value}, and must be from {least} to {most}")


@dataclass(frozen=True)
class Topology:
    cpus: int
    threads: int = 1  # In each core.
    caches: int = 1
    nodes: int = 1
    distances: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        for name in ("cpus", "threads", "caches", "nodes"):
            _within(name, getattr(self, name), 1, MAX_CPUS)
        require(not self.caches % self.nodes and not self.cpus % (self.caches * self.threads),
                f"{self.cpus} CPUs do not divide evenly into {self.nodes} nodes, "
                f"{self.caches} caches and cores of {self.threads} threads")
        nodes = range(self.nodes)
        if not self.distances:
            object.__setattr__(self, "distances", tuple(
                tuple(LOCAL_DISTANCE if a == b else REMOTE_DISTANCE for b in nodes) for a in nodes))
        require([len(row) for row in self.distances] == [self.nodes] * self.nodes,
                f"distances must have {self.nodes} rows of {self.nodes}, one for each node")
        require(all(far == LOCAL_DISTANCE if a == b else LOCAL_DISTANCE < far < 255
                    for a, row in enumerate(self.distances) for b, far in enumerate(row)),
                "a node's distance must be 10 to itself, and from 11 to 254 to any other")

    @property
    def cache_cpus(self) -> int:
        return self.cpus // self.caches

    @property
    def capacity(self) -> float:
        """The work that a full host does, in units of a core that runs one thread."""
        return self.cpus * (SMT_SPEED if self.threads > 1 else 1)


@dataclass(frozen=True)
class Kernel:
    share_by: Literal["vm", "vcpu"] = "vm"
    halt_poll_us: int = 0

    def __post_init__(self) -> None:
        _within("halt_poll_us", self.halt_poll_us, 0, 10_000)


@dataclass(frozen=True)
class Group:
    path: str
    weight: int = 100  # 0 is cpu.idle.
    quota: float | None = None  # In CPUs.
    cpuset: Cpus | None = None

    def __post_init__(self) -> None:
        require(re.fullmatch(f"{NAME}(/{NAME}){{0,7}}", self.path, re.ASCII),
                f"the path {self.path!r} must be up to 8 names of letters, digits, '-' and '_', "
                "joined by '/'")
        _within("weight", self.weight, 0, 10_000)
        if self.quota is not None:
            _within("quota", self.quota, 0.01, MAX_CPUS)
        require(self.cpuset != (), "cpuset is empty; null stands for all CPUs")

    @cached_property
    def parent(self) -> str:
        return self.path.rpartition("/")[0]


@dataclass(frozen=True)
class Threads:
    """Threads of one tenant that do the same. In a VM, they are vCPUs."""

    count: int
    does: Behaviour
    work_us: Span = (0, 0)
    rest_us: Span = (0, 0)
    paced: bool = False
    together: bool = False
    tick_hz: int = 0
    pins: Cpus | None = None

    def __post_init__(self) -> None:
        _within("count", self.count, 1, MAX_THREADS)
        _within("tick_hz", self.tick_hz, self.does == "ticks", 10_000)
        for name, (least, most), is_used in (
                ("work_us", self.work_us, self.does not in ("ticks", "computes")),
                ("rest_us", self.rest_us, self.does == "bursts")):
            require(not is_used or 1 <= least <= most <= MAX_US,
                    f"{name} must be [least, most], from 1 to {MAX_US}")
            require(is_used or not (least or most), f"a thread that {self.does} has no {name}")
        require(self.does == "bursts" or not self.paced, "only bursts can be paced")
        require(self.paced or not self.together, "only paced bursts can come together")
        require(self.does in ("ticks", "bursts") or not self.tick_hz,
                f"a thread that {self.does} has no tick_hz")
        require(self.pins is None or len(self.pins) == self.count,
                f"pins must have one CPU for each of the {self.count} threads")

    @property
    def duty(self) -> float:
        """The part of the time for which each thread works, if it never has to wait."""
        if self.does == "ticks":
            return self.tick_hz * TICK_US / 1e6
        if self.does == "bursts":
            return sum(self.work_us) / sum(self.work_us + self.rest_us)
        return 1

    @property
    def wakeups_per_s(self) -> float:
        """Of all the threads. It decides what a host costs to emulate."""
        sleeps = self.does in ("bursts", "blocks")
        return self.count * (self.tick_hz + (sleeps and 1e6 * self.duty / fmean(self.work_us)))


@dataclass(frozen=True)
class Tenant:
    name: str
    kind: Literal["vm", "service", "container"]
    group: str
    threads: tuple[Threads, ...]
    reserve: float = 0  # In CPUs.
    class_: Class = "normal"
    start_s: float = 0
    end_s: float | None = None
    limit: float = 0  # In CPUs; 0 for none.

    def __post_init__(self) -> None:
        require(re.fullmatch(NAME, self.name, re.ASCII),
                f"the name {self.name!r} must be up to 64 letters, digits, '-' and '_'")
        _within("the number of threads", self.width, 1, MAX_THREADS)
        _within("reserve", self.reserve, 0, self.width)
        _within("limit", self.limit, 0, self.width)
        require(self.kind == "vm" or (not self.limit and self.class_ == "normal"),
                "only a VM can have a limit or a class")
        require(self.kind != "container" or not self.reserve, "a container has no reserve")
        require(not self.reserve or self.class_ != "spare", "a spare VM has no reserve")
        _within("start_s", self.start_s, 0, MAX_SECONDS)
        require(self.end_s is None or self.end_s > self.start_s, "end_s must be after start_s")

    @cached_property
    def width(self) -> int:
        return sum(each.count for each in self.threads)

    @property
    def want(self) -> float:
        return sum(each.count * each.duty for each in self.threads)

    def each_thread(self) -> Iterator[tuple[Threads, int | None]]:
        """What each thread does, and its pin."""
        for threads in self.threads:
            for index in range(threads.count):
                yield threads, threads.pins[index] if threads.pins else None


@dataclass(frozen=True)
class Change:
    at_s: float
    target: str  # A group's path or a tenant's name, as the setting demands.
    setting: Setting
    value: Any

    @property
    def is_of_group(self) -> bool:
        return self.setting in GROUP_SETTINGS


@dataclass(frozen=True)
class HostSpec:
    machine: Topology
    groups: tuple[Group, ...]
    tenants: tuple[Tenant, ...]
    kernel: Kernel = Kernel()
    changes: tuple[Change, ...] = ()
    warmup_s: float = 1
    seconds: float = 5
    seed: int = 0

    def __post_init__(self) -> None:
        _within("warmup_s", self.warmup_s, 0, MAX_SECONDS)
        _within("seconds", self.seconds, 0.05, MAX_SECONDS)
        _within("seed", self.seed, 0, 2**31 - 1)
        self._check_tree()
        _check_cpus(self.machine, self.groups, self.tenants)
        self._check_changes()

    def _check_tree(self) -> None:
        require(self.tenants, "there are no tenants")
        paths = {""}
        for group in self.groups:
            require(group.path not in paths, f"there are two groups called {group.path}")
            require(group.parent in paths, f"the group {group.parent} must precede {group.path}")
            paths.add(group.path)
        leaves = paths - {group.parent for group in self.groups} - {""}
        names = Counter(tenant.name for tenant in self.tenants)
        for tenant in self.tenants:
            require(names[tenant.name] == 1, f"there are two tenants called {tenant.name}")
            require(tenant.group in paths, f"{tenant.name} is in {tenant.group!r}, "
                                           "which is not among the groups")
            require(tenant.group in leaves, f"{tenant.name} must have its group to itself")
            leaves.remove(tenant.group)

    def _check_changes(self) -> None:
        times = [change.at_s for change in self.changes]
        require(times == sorted(times), "the changes must be in order of time")
        state = Settings(self)
        for change in self.changes:
            try:
                _within("at_s", change.at_s, 0, self.end_s)
                state.apply(change)
                if change.setting == "cpuset":
                    _check_cpus(self.machine, state.groups.values(), self.tenants)
            except BadHost as error:
                raise BadHost(f"the change at {change.at_s} s: {error}") from None

    @property
    def end_s(self) -> float:
        return self.warmup_s + self.seconds

    @property
    def load(self) -> float:
        return sum(tenant.want for tenant in self.tenants) / self.machine.capacity

    @property
    def wakeups_per_s(self) -> float:
        return sum(each.wakeups_per_s for tenant in self.tenants for each in tenant.threads)

    def allowed_cpus(self) -> dict[str, frozenset[int]]:
        """By the path of each group. The root's path is empty."""
        return _allowed_cpus(self.machine, self.groups)

    def after(self, *changes: Change) -> "HostSpec":
        """The settings that some changes leave. The result has no changes of its own."""
        state = Settings(self)
        for change in changes:
            state.apply(change)
        return state.as_host()


class Settings:
    """A host's groups and tenants while they change.

    A HostSpec checks the whole host when it is made, which is too slow to do for each change.
    """

    def __init__(self, spec: HostSpec) -> None:
        self._spec = spec
        self.groups = {group.path: group for group in spec.groups}
        self.tenants = {tenant.name: tenant for tenant in spec.tenants}

    def apply(self, change: Change) -> None:
        records: dict[str, Any] = self.tenants
        if change.is_of_group:
            records = self.groups
        require(change.target in records,
                f"there is no {'group' if change.is_of_group else 'tenant'} {change.target!r}")
        field = "class_" if change.setting == "class" else change.setting
        records[change.target] = replace(records[change.target], **{field: change.value})

    def as_host(self, changes: Iterable[Change] = ()) -> HostSpec:
        return replace(self._spec, groups=tuple(self.groups.values()),
                       tenants=tuple(self.tenants.values()), changes=tuple(changes))


def _allowed_cpus(machine: Topology, groups: Iterable[Group]) -> dict[str, frozenset[int]]:
    allowed = {"": frozenset(range(machine.cpus))}
    for group in groups:
        allowed[group.path] = frozenset(group.cpuset or allowed[group.parent])
    return allowed


def _check_cpus(machine: Topology, groups: Collection[Group], tenants: Iterable[Tenant]) -> None:
    allowed = _allowed_cpus(machine, groups)
    for group in groups:
        if group.cpuset:
            require(allowed[group.path] <= allowed[group.parent],
                    f"the cpuset of {group.path} has a CPU that its parent or the machine lacks")
    for tenant in tenants:
        for threads in tenant.threads:
            if threads.pins:
                require(allowed[tenant.group].issuperset(threads.pins),
                        f"{tenant.name} is pinned to a CPU that its cpuset or the machine lacks")
