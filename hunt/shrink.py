# SPDX-License-Identifier: GPL-2.0-only
"""Shrinks a failing host: it tries simpler ones, and keeps each on which the finding persists."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from .generator import groups_for
from .model import BadHost, Change, Cpus, Group, HostSpec, Tenant, Threads, Topology
from .operators import reservable
from .run import Finding
from .traits import traits

T = TypeVar("T")
Trial = Callable[[HostSpec], list[Finding]]
Edit = Callable[[], HostSpec]  # It raises BadHost where the result cannot be run.

SMALLEST_CACHE = 4  # kvmsched joins smaller ones.
# A finding must keep half of its margin, or it would dwindle into a miss by a hair with another
# cause. A very severe one need only stay at twice its bound.
CLEARLY_SEVERE = 2


def size(spec: HostSpec) -> tuple[int, ...]:
    """Every step lowers this, so shrinking ends."""
    threads = [each for tenant in spec.tenants for each in tenant.threads]
    return (spec.machine.cpus, len(spec.tenants), sum(each.count for each in threads),
            len(spec.changes), len(threads), sum(each.does != "computes" for each in threads),
            sum(getattr(part, name) != getattr(type(part), name)
                for part in (spec.machine, spec.kernel, *spec.groups, *spec.tenants, *threads)
                for name in _OPTIONAL[type(part).__name__]))


# The fields that can go back to their defaults.
_OPTIONAL = {"Topology": ("nodes", "threads", "caches"), "Kernel": ("halt_poll_us", "share_by"),
             "Group": ("weight", "quota", "cpuset"),
             "Tenant": ("reserve", "limit", "class_", "start_s", "end_s"),
             "Threads": ("pins", "tick_hz", "together", "paced")}


def _with_tenants(spec: HostSpec, tenants: Sequence[Tenant]) -> HostSpec:
    """The groups and changes of those that have gone go too."""
    old = {group.path: group for group in spec.groups}
    groups = tuple(old.get(group.path, group) for group in groups_for(tenants))
    paths, names = {group.path for group in groups}, {tenant.name for tenant in tenants}
    return replace(spec, groups=groups, tenants=tuple(tenants), changes=tuple(
        each for each in spec.changes if each.target in (paths if each.is_of_group else names)))


def _swap(items: Sequence[T], old: T, *new: T) -> tuple[T, ...]:
    return tuple(itertools.chain.from_iterable(new if item is old else [item] for item in items))


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """All of them, then halves, quarters and so on."""
    length = len(items)
    while length:
        yield from (items[first:first + length] for first in range(0, len(items), length))
        length = math.ceil(length / 2) * (length > 1)


def _without(spec: HostSpec, gone: Sequence[Tenant]) -> HostSpec:
    return _with_tenants(spec, [tenant for tenant in spec.tenants if tenant not in gone])


def _merged(spec: HostSpec, gone: Sequence[Tenant]) -> HostSpec:
    """One busy VM takes the place of several tenants, and so keeps up the load."""
    cpus = sum(tenant.want for tenant in gone) * spec.machine.cpus / spec.machine.capacity
    busy = Tenant(gone[0].name, "vm", gone[0].group,
                  (Threads(min(math.ceil(cpus), spec.machine.cache_cpus), "computes"),))
    return _with_tenants(spec, [*(each for each in spec.tenants if each not in gone), busy])


def _resized(tenant: Tenant, threads: Sequence[Threads]) -> Tenant:
    part = sum(each.count for each in threads) / tenant.width
    quarters = math.floor(4 * tenant.reserve * part)
    return replace(tenant, threads=tuple(threads), reserve=quarters / 4,
                   limit=math.ceil(4 * tenant.limit * part) / 4)


def _cut(threads: Threads, count: int) -> Threads:
    return replace(threads, count=count, pins=threads.pins and threads.pins[:count])


def _on_machine(spec: HostSpec, cpus: int, caches: int, narrows: bool) -> HostSpec:
    """With `narrows`, the tenants shrink in proportion. CPUs that are gone fold onto the rest."""
    def fold(each: Cpus | None) -> Any:
        return each and tuple(cpu % cpus for cpu in each)

    def narrow(threads: Threads) -> Threads:
        count = math.ceil(threads.count * (cpus / spec.machine.cpus if narrows else 1))
        return _cut(replace(threads, pins=fold(threads.pins)), count)

    def fold_set(each: Cpus | None) -> Any:
        return each and tuple(sorted(set(fold(each))))

    machine = Topology(cpus, spec.machine.threads, caches, math.gcd(spec.machine.nodes, caches))
    return replace(
        spec, machine=machine,
        groups=tuple(replace(group, cpuset=fold_set(group.cpuset)) for group in spec.groups),
        tenants=tuple(_resized(tenant, [narrow(each) for each in tenant.threads])
                      for tenant in spec.tenants),
        changes=tuple(replace(each, value=fold_set(each.value)) if each.setting == "cpuset"
                      else each for each in spec.changes))


def _fewer_tenants(spec: HostSpec, victim: str) -> Iterator[Edit]:
    others = sorted((each for each in spec.tenants if each.name != victim), key=lambda t: t.want)
    for chunk in _chunks(others):
        yield lambda: _without(spec, chunk)
        if len(chunk) > 1:
            yield lambda: _merged(spec, chunk)


def _fewer_cpus(spec: HostSpec, victim: str) -> Iterator[Edit]:
    machine = spec.machine
    others = sorted((each for each in spec.tenants if each.name != victim), key=lambda t: t.want)
    for cpus in dict.fromkeys((machine.cpus // 2, machine.cpus * 2 // 3,
                               machine.cpus - machine.cache_cpus, machine.cpus - machine.threads)):
        for caches in dict.fromkeys((max(1, cpus // machine.cache_cpus), machine.caches)):
            if cpus >= (SMALLEST_CACHE * caches if caches > 1 else 1):
                yield lambda: _on_machine(spec, cpus, caches, narrows=True)
                for gone in (others[:0], others[::2], others[1::2]):
                    yield lambda: _on_machine(_without(spec, gone), cpus, caches, narrows=False)


def _plainer(part: T) -> Iterator[Callable[[], T]]:
    for name in _OPTIONAL[type(part).__name__]:
        fields = {name: getattr(type(part), name)} | ({"distances": ()} if name == "nodes" else {})
        yield lambda: replace(part, **fields)


def _from_the_start(spec: HostSpec, change: Change) -> HostSpec:
    return replace(spec.after(change), changes=_swap(spec.changes, change))


def _fewer_settings(spec: HostSpec, victim: str) -> Iterator[Edit]:
    for changes in _chunks(spec.changes):
        yield lambda: replace(spec, changes=tuple(c for c in spec.changes if c not in changes))
    for change in spec.changes:
        yield lambda: _from_the_start(spec, change)
    for machine in _plainer(spec.machine):
        yield lambda: replace(spec, machine=machine())
    for kernel in _plainer(spec.kernel):
        yield lambda: replace(spec, kernel=kernel())
    group: Group
    for group in spec.groups:
        for plain_group in _plainer(group):
            yield lambda: replace(spec, groups=_swap(spec.groups, group, plain_group()))
    for tenant in spec.tenants:
        for plain in _plainer(tenant):
            yield lambda: replace(spec, tenants=_swap(spec.tenants, tenant, plain()))


def _simpler_threads(spec: HostSpec, victim: str) -> Iterator[Edit]:
    def instead(*new: Threads) -> HostSpec:
        return replace(spec, tenants=_swap(spec.tenants, tenant, _resized(
            tenant, _swap(tenant.threads, threads, *new))))

    for tenant in spec.tenants:
        for threads in tenant.threads:
            yield instead
            for count in (threads.count // 2, threads.count - 1):
                yield lambda: instead(_cut(threads, count))
            yield lambda: instead(Threads(threads.count, "computes", pins=threads.pins))
            for plain in _plainer(threads):
                yield lambda: instead(plain())


def _candidates(edits: Iterator[Edit]) -> Iterator[HostSpec]:
    """Each edit is made before the next is asked for, so it may use its loop's variables."""
    for edit in edits:
        with suppress(BadHost):
            yield edit()


def _is_simpler(candidate: HostSpec, spec: HostSpec) -> bool:
    """A new trait would lead to another fault, and so would a host that nobody could have."""
    return (size(candidate) < size(spec) and traits(candidate) <= traits(spec)
            and reservable(candidate.machine, candidate.tenants, candidate.changes) >= 0
            and all(vm.width <= candidate.machine.cpus
                    for vm in candidate.tenants if vm.kind == "vm"))


def shrink(spec: HostSpec, finding: Finding, trial: Trial,
           deadline: float = math.inf) -> tuple[HostSpec, Finding]:
    """The same check must fail for the same tenant. `deadline` is by time.monotonic()."""
    least = min((1 + finding.severity) / 2, CLEARLY_SEVERE)
    tried = {spec}

    def step(kind: Callable[[HostSpec, str], Iterator[Edit]]) -> bool:
        nonlocal spec, finding
        for candidate in _candidates(kind(spec, finding.tenant)):
            if time.monotonic() > deadline:
                break
            if candidate in tried or not _is_simpler(candidate, spec):
                continue
            tried.add(candidate)
            for found in trial(candidate):
                if found.is_like(finding) and found.severity >= least:
                    spec, finding = candidate, found
                    return True
        return False

    earlier = None
    while spec is not earlier:
        earlier = spec
        for kind in (_fewer_tenants, _fewer_cpus, _fewer_settings, _simpler_threads):
            while step(kind):
                pass
    return spec, finding
