# SPDX-License-Identifier: GPL-2.0-only
"""The CPU time that each thread was owed in a run. It shares no code with the scheduler.

A false finding costs more than a missed one, so wherever the rule leaves room, the oracle gives the
least that it allows:

- What a thread wants is measured, as the time for which it ran or waited. So SMT, polling and cold
  caches need no model, and the other tenants are taken to want the most that they can have wanted.
- Only the time that the CPUs really gave is divided. Idle CPUs have a check of their own.
- A spare VM counts as wanting nothing, so the others are owed the time that it took.
- Confined threads are owed no more than if all who are confined to overlapping CPUs had only those.
- The rule does not say over what time shares hold, so they are worked out over three, and the least
  counts. One is a window. Over half a second, others may make up for a rest. At single instants,
  bursts that coincide take more from a busy thread than their means do.
"""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import NamedTuple

from bench.ideal import max_min_shares

from .model import HostSpec, Tenant, Threads
from .run import WINDOW_S, Run, windows_in

IDLE_WEIGHT = 0.3  # The kernel's 3 for cpu.idle, on the scale of cpu.weight.
BUSY = 0.9  # A thread is busy where it wants this much of each window,
BUSY_WINDOWS = 20  # for so many in a row.
NEVER_SLEEPS = 0.999
SPELL_WINDOWS = 10
INSTANTS = 300  # In a whole run.
FLOOR_ROUNDS = 30
LONG_WAIT = 0.3  # Any wait of 30 ms or more fills this part of some window.

Wants = Mapping[str, Sequence[float]]  # By tenant, for each of its threads, from 0 to 1.
# By the path of a parent and then of its child: the child's weight, and the most that it can use.
Claims = dict[str, dict[str, tuple[float, float]]]


def _by_weight(cpus: float, claims: Claims) -> defaultdict[str, float]:
    shares = defaultdict(float, {"": cpus})
    for parent, children in claims.items():
        shares.update(zip(children, max_min_shares(shares[parent], list(children.values()))))
    return shares


class Rules:
    """Weighted max-min shares at each level of the tree, under one set of settings."""

    def __init__(self, spec: HostSpec) -> None:
        self.spec = spec
        self.tenants = {tenant.name: tenant for tenant in spec.tenants}
        # A limit acts as a quota of the VM's own group would.
        limits = {tenant.group: tenant.limit for tenant in spec.tenants if tenant.limit}
        self.groups = {group.path: replace(group, quota=min(limit, group.quota or math.inf))
                       if (limit := limits.get(group.path)) else group for group in spec.groups}
        self.spare = {tenant.name for tenant in spec.tenants if tenant.class_ == "spare"}
        self._allowed = spec.allowed_cpus()
        self._parents = dict.fromkeys(group.parent for group in spec.groups)
        self._upwards = [(group.path, group.parent, group.weight or IDLE_WEIGHT,
                          group.quota or math.inf) for group in reversed(self.groups.values())]
        quotas = {"": math.inf}
        for group in self.groups.values():
            quotas[group.path] = min(quotas[group.parent], group.quota or math.inf)
        # By tenant, for those that have one: the least quota above it.
        self.quotas = {tenant.name: quotas[tenant.group] for tenant in spec.tenants
                       if quotas[tenant.group] < math.inf}
        self.reserving = {tenant.name: tenant for tenant in spec.tenants if tenant.reserve}
        # By tenant, for those that have any: the threads that are confined to each set of CPUs.
        self._confined: dict[str, dict[frozenset[int], list[int]]] = {}
        for tenant in spec.tenants:
            for index, (_, pin) in enumerate(tenant.each_thread()):
                cpus = self._allowed[tenant.group] if pin is None else frozenset([pin])
                if len(cpus) < spec.machine.cpus:
                    self._confined.setdefault(tenant.name, {}).setdefault(cpus, []).append(index)
        self._rivals = functools.cache(self._find_rivals)

    def quota(self, name: str) -> float | None:
        return self.quotas.get(name)

    def is_confined(self, name: str) -> bool:
        return name in self._confined

    def _by_group(self, wants: Wants) -> dict[str, float]:
        return {self.tenants[name].group: sum(each) for name, each in wants.items()}

    def _claims(self, wants: Mapping[str, float], tasks: Mapping[str, float],
                parts: Mapping[str, float]) -> Claims:
        """All by the paths of groups. `parts` scales their weights. Parents come first."""
        limits, counts = defaultdict(float, wants), defaultdict(float, tasks)
        weighs_tasks = self.spec.kernel.share_by == "vcpu"
        claims: Claims = {path: {} for path in self._parents}
        for path, parent, weight, quota in self._upwards:
            if weighs_tasks:
                counts[parent] += counts[path]
            if limit := limits.get(path):
                weight *= parts.get(path, 1)
                if weighs_tasks and counts[path] > 1:
                    weight *= min(counts[path], len(self._allowed[path]))
                limit = limit if limit < quota else quota
                claims[parent][path] = weight, limit
                limits[parent] += limit
        return claims

    def divide(self, cpus: float, wants: Wants, tasks: Wants | None = None,
               parts: Mapping[str, float] = {}) -> dict[str, float]:
        """Each tenant's share, as if none were confined. Weights count `tasks`, or else `wants`.

        What a floor gives beyond the share by weight is taken from the host as a whole. Tenants
        that are missing from `wants` want nothing, and are missing from the result.
        """
        totals = self._by_group(wants)
        claims = self._claims(totals, self._by_group(tasks) if tasks else totals, parts)
        floors = {tenant.group: min(tenant.reserve, totals[tenant.group],
                                    self.quotas.get(name, math.inf))
                  for name, tenant in self.reserving.items() if name in wants}
        extra = 0.0
        for _ in range(FLOOR_ROUNDS):
            shares = _by_weight(max(0, cpus - extra), claims)
            earlier, extra = extra, sum(max(0, floors[path] - shares[path]) for path in floors)
            if extra - earlier < 1e-3:
                break
        shares.update({path: floor for path, floor in floors.items() if floor > shares[path]})
        return {name: shares[path] for name, path in zip(wants, totals)}

    def _find_rivals(self, cpus: frozenset[int]) -> dict[str, list[int]]:
        """By tenant, the threads that are confined to a set of CPUs that overlaps this one."""
        return {name: threads for name, sets in self._confined.items()
                if (threads := [index for other, members in sets.items()
                                if not other.isdisjoint(cpus) for index in members])}

    def _share_within(self, cpus: frozenset[int], name: str, wants: Wants) -> float:
        """Of a tenant's threads that are confined to these CPUs."""
        rivals = self._rivals(cpus) | {name: self._confined[name][cpus]}
        local = {other: [wants[other][index] for index in each] for other, each in rivals.items()}
        if not sum(local[name]):
            return 0
        part = sum(local[name]) / sum(wants[name])
        return self.divide(len(cpus), local, wants, {self.tenants[name].group: part})[name]

    def among_threads(self, name: str, share: float, wants: Wants) -> list[float]:
        """Divides a tenant's share, and cuts it to what each thread's CPUs can give."""
        shares = max_min_shares(share, [(1, want) for want in wants[name]])
        for cpus, members in self._confined.get(name, {}).items():
            local = max_min_shares(self._share_within(cpus, name, wants),
                                   [(1, wants[name][n]) for n in members])
            for n, most in zip(members, local):
                shares[n] = min(shares[n], most)
        return shares


class Window(NamedTuple):
    rules: Rules
    cpus: float  # That ran something.
    wants: Wants
    is_settled: bool  # Nothing was changed as it began.


def _steadily_busy(threads: Threads, wants: Sequence[float]) -> list[bool]:
    """A thread that sleeps at all has caught up with its work, however long it waited."""
    if max(wants) < BUSY:
        return [False] * len(wants)
    busy: list[bool] = []
    for is_busy, group in itertools.groupby(wants, lambda want: want >= BUSY):
        stretch = list(group)
        is_busy &= threads.does in ("computes", "spins") or fmean(stretch) >= NEVER_SLEEPS
        busy += [is_busy and len(stretch) >= BUSY_WINDOWS] * len(stretch)
    return busy


def _runnable_at_random(rng: Random, tenant: Tenant, wants: Sequence[float]) -> list[float]:
    """Threads that work in step are runnable together."""
    draws: list[float] = []
    for threads in tenant.threads:
        in_step = threads.together or threads.does == "blocks"
        draws += [rng.random()] * threads.count if in_step else [
            rng.random() for _ in range(threads.count)]
    return list(map(operator.lt, draws, wants))


class Oracle:
    def __init__(self, spec: HostSpec, run: Run) -> None:
        self.spec = spec
        self.run = run
        wants = {name: [[want if want < 1 else 1
                         for want in map(operator.add, thread.ran, thread.waited)]
                        for thread in tenant.threads] for name, tenant in run.items()}
        # By tenant and window, for each thread.
        self.ran: dict[str, list[tuple[float, ...]]] = {
            name: list(zip(*(thread.ran for thread in tenant.threads)))
            for name, tenant in run.items()}
        self.windows: list[Window] = []
        # Each division is of the whole host, and so serves all tenants.
        self._instant = functools.cache(self._divide_instant)
        self._spell = functools.cache(self._divide_spell)
        self._window = functools.cache(self._divide_window)
        self._left_by_quotas = functools.cache(self._subtract_overruns)
        self._thread_shares = functools.cache(self._divide_among_threads)

        by_window = {name: list(zip(*each)) for name, each in wants.items()}
        rules, changes = Rules(spec), list(spec.changes)
        for number in range(windows_in(spec.seconds)):
            due = []
            while changes and self.window_of(changes[0].at_s) <= number:
                due.append(changes.pop(0))
            if due:
                rules = Rules(rules.spec.after(*due))
            self.windows.append(Window(
                rules, sum([sum(each[number]) for each in self.ran.values()]),
                {name: [0] * len(each[number]) if name in rules.spare else each[number]
                 for name, each in by_window.items()}, not due))
        self.all_rules = {window.rules for window in self.windows}
        self.busy = {tenant.name: self._busy_threads(tenant) for tenant in spec.tenants}

    def window_of(self, at_s: float) -> int:
        return int((at_s - self.spec.warmup_s) / WINDOW_S + 1e-6)

    def _busy_threads(self, tenant: Tenant) -> list[tuple[bool, ...]]:
        """By window. A tenant that has been told to end is owed nothing, although it may still be
        waiting. Nor is the time that it has waited as a spare VM a part of any busy stretch."""
        lives = self.window_of(tenant.end_s or self.spec.end_s)
        return list(zip(*(
            _steadily_busy(threads, [window.wants[tenant.name][index] * (number < lives)
                                     for number, window in enumerate(self.windows)])
            for index, (threads, _) in enumerate(tenant.each_thread()))))

    def _subtract_overruns(self, number: int, rules: Rules) -> float:
        """A rested tenant may outrun its quota for a while. That time is not there for others."""
        return self.windows[number].cpus - sum(
            max(0, sum(self.ran[name][number]) - quota) for name in rules.quotas
            if (quota := rules.groups[rules.tenants[name].group].quota))

    def _divide_window(self, number: int, rules: Rules) -> dict[str, float]:
        return rules.divide(self._left_by_quotas(number, rules), self.windows[number].wants)

    def _divide_among_threads(self, name: str, number: int, rules: Rules) -> list[float]:
        return rules.among_threads(name, self._window(number, rules)[name],
                                   self.windows[number].wants)

    def thread_shares(self, name: str, number: int, rules: Rules | None = None) -> list[float]:
        """In one window, by its own rules unless told."""
        return self._thread_shares(name, number, rules or self.windows[number].rules)

    def share_if_busy(self, name: str, number: int, wants: Sequence[float]) -> float:
        """Had the tenant's threads wanted that much instead. Its weight stays as it was."""
        window, rules = self.windows[number], self.windows[number].rules
        imagined = {**window.wants, name: wants}
        share = rules.divide(self.spec.machine.cpus, imagined, window.wants)[name]
        return sum(rules.among_threads(name, share, imagined))

    def _asked_in(self, name: str, number: int) -> float:
        """A thread that is not busy is owed no more than it took."""
        return sum([want if is_busy else ran for want, is_busy, ran in zip(
            self.windows[number].wants[name], self.busy[name][number], self.ran[name][number])])

    def owed_in(self, name: str, number: int, rules: Rules | None = None) -> float:
        return min(self._asked_in(name, number), sum(self.thread_shares(name, number, rules)))

    def _divide_instant(self, number: int, seed: int) -> tuple[Wants, dict[str, float]]:
        window, rules = self.windows[number], self.windows[number].rules
        rng = Random(f"{number} {seed}")
        wants = {name: _runnable_at_random(rng, tenant, window.wants[name])
                 for name, tenant in rules.tenants.items()}
        cpus = self.spec.machine.cpus - (window.cpus - self._left_by_quotas(number, rules))
        return wants, rules.divide(cpus, wants)

    def _owed_at_instants(self, name: str, numbers: list[int]) -> float:
        def owed_at(number: int, seed: int) -> float:
            wants, shares = self._instant(number, seed)
            return sum(share if is_busy else ran for share, is_busy, ran in zip(
                self.windows[number].rules.among_threads(name, shares[name], wants),
                self.busy[name][number], self.ran[name][number]))

        return fmean(owed_at(number, seed) for number in numbers
                     for seed in range(math.ceil(INSTANTS / len(numbers))))

    def _divide_spell(self, spell: tuple[int, ...]) -> tuple[Wants, dict[str, float]]:
        rules = self.windows[spell[0]].rules
        wants = {name: list(map(fmean, zip(*(self.windows[n].wants[name] for n in spell))))
                 for name in rules.tenants}
        return wants, rules.divide(fmean(self._left_by_quotas(n, rules) for n in spell), wants)

    def _asked(self, name: str, numbers: list[int]) -> float:
        return fmean([self._asked_in(name, number) for number in numbers])

    def _owed_in_windows(self, name: str, numbers: list[int]) -> float:
        return fmean(self.owed_in(name, number) for number in numbers)

    def _owed_in_spells(self, name: str, numbers: list[int]) -> float:
        owed = 0.0
        for (_, rules), group in itertools.groupby(
                numbers, lambda number: (number // SPELL_WINDOWS, self.windows[number].rules)):
            spell = tuple(group)
            wants, shares = self._spell(spell)
            owed += len(spell) * sum(rules.among_threads(name, shares[name], wants))
        return owed / len(numbers)

    def shortfall(self, name: str, part: float, slack: float = 0) -> tuple[float, float] | None:
        """What a tenant got while it was busy and what it was owed, if it got under that part of
        it by more than `slack` CPUs. The least reckoning counts, so the cheap ones go first."""
        numbers = [number for number, window in enumerate(self.windows)
                   if window.is_settled and any(self.busy[name][number])]
        if not numbers:
            return None
        got, owed = fmean(sum(self.ran[name][number]) for number in numbers), math.inf
        for reckon in (self._asked, self._owed_in_spells, self._owed_in_windows,
                       self._owed_at_instants):
            owed = min(owed, reckon(name, numbers))
            if got >= part * owed - slack:
                return None
        return got, owed

    def owed_while_waiting(self, name: str, index: int) -> float:
        """The least that a thread was owed in any window that a long wait can have been in."""
        return min((self.thread_shares(name, number)[index]
                    for number, waited in enumerate(self.run[name].threads[index].waited)
                    if waited >= LONG_WAIT), default=0)
