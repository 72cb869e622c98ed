# SPDX-License-Identifier: GPL-2.0-only
"""What operators do to a host. Each practice is followed on some hosts, for some tenants."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from random import Random

from .model import Change, HostSpec, Setting, Settings, Tenant, Topology

WEIGHTS = (1, 10, 25, 50, 200, 400, 1000, 10_000)
RESERVABLE = 0.9  # Of the host. Beyond that, a newcomer is short of its reservation.
MOMENTS_PER_S = 20  # Things happen only as one of the windows of a measurement begins.
CHOSEN_ODDS = 0.3  # That a practice applies to a tenant, on a host that has it.
LATE_ODDS = 0.25  # That a setting is made under load.
UNDONE_ODDS = 0.1  # That it is changed again.
CHURN_ODDS = 0.2  # That VMs start and end on a host.


class Draft(Settings):
    """The settings with which a host will start, and the changes that will follow."""

    def __init__(self, spec: HostSpec) -> None:
        super().__init__(spec)
        self.machine = spec.machine
        self.changes = list(spec.changes)


# What to set for a tenant, and the values to choose from.
Practice = Callable[[Draft, Tenant], tuple[Setting, list[object]]]


def _weights(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "weight", list(WEIGHTS)


def _idle(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "weight", [0]


def _quotas(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "quota", [tenant.width * part for part in (0.1, 0.25, 0.5, 0.75)]


def _cpusets(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    """A cache, a node, half of the host, or all but the first core."""
    machine = draft.machine
    sizes = {machine.cache_cpus, machine.cpus // machine.nodes, machine.cpus // 2}
    sets = [range(first, first + size) for size in sorted(sizes)
            for first in range(0, machine.cpus, size)] + [range(machine.threads, machine.cpus)]
    return "cpuset", [tuple(cpus) for cpus in sets if tenant.width <= len(cpus) < machine.cpus]


def reservable(machine: Topology, tenants: Iterable[Tenant], changes: Iterable[Change]) -> float:
    """The CPUs that are left to reserve, if all that is ever reserved were so at once."""
    return RESERVABLE * machine.cpus - sum(tenant.reserve for tenant in tenants) - sum(
        float(change.value) for change in changes if change.setting == "reserve")


def _reservations(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    left = reservable(draft.machine, draft.tenants.values(), draft.changes)
    return "reserve", [cpus for cpus in (tenant.width / 4, tenant.width / 2, tenant.width)
                       if cpus <= left]


def _classes(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "class", ["latency", "throughput"]


def _spare(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    has_terms = tenant.reserve or any(change.target == tenant.name for change in draft.changes)
    return "class", [] if has_terms or tenant.kind != "vm" else ["spare"]


def _limits(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "limit", _quotas(draft, tenant)[1] if tenant.kind == "vm" else []


def _floors(draft: Draft, tenant: Tenant) -> tuple[Setting, list[object]]:
    return "reserve", _reservations(draft, tenant)[1] if tenant.kind == "service" else []


# Each with the part of all hosts that have it.
PRACTICES: dict[Practice, float] = {_weights: 0.35, _idle: 0.15, _quotas: 0.15, _cpusets: 0.12,
                                    _reservations: 0.25, _classes: 0.15}
PLANS: dict[Practice, float] = {_spare: 0.15, _limits: 0.08, _floors: 0.4}
PINNING_ODDS = 0.1
DEFAULTS: dict[Setting, object] = {"weight": 100, "quota": None, "cpuset": None, "reserve": 0,
                                   "class": "normal", "limit": 0}


def _moment(rng: Random, spec: HostSpec) -> float:
    """In the middle of the measurement, so that there is a time before it and a time after."""
    return round((spec.warmup_s + spec.seconds * rng.uniform(0.2, 0.7))
                 * MOMENTS_PER_S) / MOMENTS_PER_S


def _chosen(rng: Random, draft: Draft, odds: float) -> Iterator[Tenant]:
    if rng.random() < odds:
        yield from (tenant for tenant in list(draft.tenants.values()) if rng.random() < CHOSEN_ODDS)


def _pin(rng: Random, spec: HostSpec, tenant: Tenant) -> Tenant:
    """Each vCPU gets a CPU of its own, and they are adjacent."""
    first = rng.randint(0, spec.machine.cpus - tenant.width)
    cpus = iter(range(first, spec.machine.cpus))
    return replace(tenant, threads=tuple(
        replace(each, pins=tuple(next(cpus) for _ in range(each.count)))
        for each in tenant.threads))


def _apply(rng: Random, draft: Draft, change: Change) -> None:
    """Makes a setting from the start, or under load, or makes it and takes it back under load."""
    luck = rng.random()
    if luck < LATE_ODDS:
        draft.changes.append(change)
    else:
        draft.apply(change)
        if luck < LATE_ODDS + UNDONE_ODDS:
            draft.changes.append(replace(change, value=DEFAULTS[change.setting]))


def manage(rng: Random, spec: HostSpec) -> HostSpec:
    draft = Draft(spec)
    confined = set()  # Nobody confines a VM twice, or reserves for it what its confines may lack.
    for tenant in _chosen(rng, draft, PINNING_ODDS):
        if tenant.kind == "vm":
            draft.tenants[tenant.name] = _pin(rng, spec, tenant)
            confined.add(tenant.name)
    for practice, odds in PRACTICES.items():
        for tenant in _chosen(rng, draft, odds):
            setting, values = practice(draft, tenant)
            change = Change(_moment(rng, spec), tenant.group, setting, None)
            if (not values or (tenant.kind != "vm" and setting not in ("weight", "quota"))
                    or (tenant.name in confined and setting in ("cpuset", "reserve"))):
                continue
            if setting == "cpuset":
                confined.add(tenant.name)
            _apply(rng, draft, replace(
                change, target=tenant.group if change.is_of_group else tenant.name,
                value=rng.choice(values)))
    for tenant in _chosen(rng, draft, CHURN_ODDS):
        draft.tenants[tenant.name] = replace(
            tenant, **{rng.choice(("start_s", "end_s")): _moment(rng, spec)})
    for practice, odds in PLANS.items():
        for tenant in _chosen(rng, draft, odds):
            setting, values = practice(draft, tenant)
            if values:
                _apply(rng, draft,
                       Change(_moment(rng, spec), tenant.name, setting, rng.choice(values)))
    return draft.as_host(sorted(draft.changes, key=attrgetter("at_s")))
