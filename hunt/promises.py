# SPDX-License-Identifier: GPL-2.0-only
"""Judges a simulated run by kvmsched's promises. docs/hunt.md has the table of bounds."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from lab import LabError

from .model import Group, HostSpec, Tenant, Threads, Topology
from .oracle import NEVER_SLEEPS, Oracle, Rules
from .run import WINDOW_S, Finding, windows_in
from .simulator import Simulation, simulate

SHARE_MISS = 0.03
SHARE_SLACK = 0.01  # In CPUs. A small share is a few turns, and one more or less is no fault.
FLOOR_MISS = 0.02
QUOTA_PERIOD_S = 0.1  # A rested tenant may spend that much of its quota ahead.
WAIT_MS, TAIL_WAIT_MS = 64, 32
WAIT_OWED = 0.25  # The bounds on waits hold for a thread that is owed this much.
WEIGHT_WINDOWS = 2  # If a gain is not half there in the second window, it took well over 50 ms.
WEIGHT_GAIN = 0.25  # For each busy thread. A smaller gain is lost among the turns of a window.
OUTWEIGHS = 4
PRECEDENCE_STEAL, PRECEDENCE_MS = 0.1, 1
IDLE_PART = 0.01  # Of the host.
GANG_BESIDE_BUSY = 0.9
GANG_AMONG_LIGHT = {"spins": 0.75, "blocks": 0.85}
LIGHT_LOAD = 0.8


def _shares(oracle: Oracle) -> Iterator[Finding]:
    for name in oracle.run:
        if short := oracle.shortfall(name, 1 - SHARE_MISS, SHARE_SLACK):
            got, owed = short
            yield Finding("share", name, (owed - got) / (SHARE_MISS * owed + SHARE_SLACK),
                          f"gets {got:.2f} CPUs, and is owed {owed:.2f}")


def _quotas(oracle: Oracle) -> Iterator[Finding]:
    names = {name for rules in oracle.all_rules for name in rules.quotas}
    for name, ran in oracle.ran.items():
        if name not in names:
            continue
        capped = [(sum(ran[number]), quota) for number, window in enumerate(oracle.windows)
                  if window.is_settled and (quota := window.rules.quota(name))]
        if capped:
            got, quota = map(fmean, zip(*capped))
            allowed = SHARE_SLACK + quota * (SHARE_MISS + QUOTA_PERIOD_S / WINDOW_S / len(capped))
            yield Finding("quota", name, (got - quota) / allowed,
                          f"gets {got:.2f} CPUs under a quota of {quota:.2f}")


def _floor_in(oracle: Oracle, name: str, number: int) -> float:
    """Only threads that want the whole window count, since a floor cannot be had in advance."""
    window, rules = oracle.windows[number], oracle.windows[number].rules
    return min(rules.tenants[name].reserve, rules.quota(name) or math.inf,
               sum(want >= NEVER_SLEEPS for want in window.wants[name])) * window.is_settled


def _floors(oracle: Oracle) -> Iterator[Finding]:
    length = windows_in(1)
    names = {name for rules in oracle.all_rules for name in rules.reserving}
    for name, ran in oracle.ran.items():
        if name not in names:
            continue
        for first in range(0, len(ran) - length + 1, length):
            second = range(first, first + length)
            if floor := min(_floor_in(oracle, name, number) for number in second):
                got = fmean(sum(ran[number]) for number in second)
                yield Finding("floor", name, (1 - got / floor) / FLOOR_MISS,
                              f"gets {got:.2f} CPUs in a second, of a floor of {floor:.2f}")


def _waits(oracle: Oracle) -> Iterator[Finding]:
    for name, tenant in oracle.run.items():
        for index, thread in enumerate(tenant.threads):
            severity = max(thread.longest_wait_ms / WAIT_MS, thread.tail_wait_ms / TAIL_WAIT_MS)
            if severity <= 1 or any(rules.quota(name) for rules in oracle.all_rules):
                continue
            if (owed := oracle.owed_while_waiting(name, index)) >= WAIT_OWED:
                tail = f", and {thread.tail_wait_ms:.0f} ms at the 99.9th percentile"
                yield Finding("wait", name, severity,
                              f"waits for up to {thread.longest_wait_ms:.0f} ms"
                              f"{tail * bool(thread.tail_wait_ms)}, with thread {index}, "
                              f"which is owed {owed:.2f} CPUs or more")


def _windows_until_gain(oracle: Oracle, changed: str, first: int) -> int:
    """Until those who gain by a tenant's new weight have half of that gain. It is 0 where the gain
    is small or never comes, as the check of shares covers that."""
    old, new = (oracle.windows[number].rules for number in (first - 1, first))
    for number in range(first, len(oracle.windows)):
        gains = [(sum(oracle.ran[name][number]) - before, after - before) for name in oracle.run
                 if any(oracle.busy[name][number])
                 for before, after in [[oracle.owed_in(name, number, each) for each in (old, new)]]
                 if after > before]
        got, due = (sum(gain[part] for gain in gains) for part in (0, 1))
        if (due < WEIGHT_GAIN * max(1, sum(oracle.busy[changed][number]))
                or oracle.windows[number].rules is not new):
            break
        if got >= due / 2:
            return number - first
    return 0


def _weights(oracle: Oracle) -> Iterator[Finding]:
    names = {tenant.group: tenant.name for tenant in oracle.spec.tenants}
    firsts = [oracle.window_of(change.at_s) for change in oracle.spec.changes]
    for change, first in zip(oracle.spec.changes, firsts):
        if (change.setting == "weight" and change.target in names and firsts.count(first) == 1
                and 0 < first < len(oracle.windows)):
            late = _windows_until_gain(oracle, names[change.target], first)
            yield Finding("weight", names[change.target], late / (WEIGHT_WINDOWS - 0.5),
                          f"gets a new weight, which takes {1000 * late * WINDOW_S:.0f} ms to tell")


def _is_ahead_of_all(rules: Rules, name: str) -> bool:
    """Were all threads busy, its own would be owed nearly whole CPUs, and far outweigh the rest."""
    me = rules.tenants[name]
    if (me.class_ in ("throughput", "spare") or rules.quota(name) or rules.is_confined(name)
            or rules.reserving):
        return False
    busy = {each.name: [1] * each.width for each in rules.spec.tenants
            if each.name not in rules.spare}
    # One CPU is too little to content any thread, so it is divided purely by weight.
    parts = {other: share / len(busy[other]) for other, share in rules.divide(1, busy).items()}
    return (parts.pop(name) >= OUTWEIGHS * max(parts.values(), default=0)
            and rules.divide(rules.spec.machine.cpus, busy)[name] >= 0.95 * me.width)


def _precedence(oracle: Oracle) -> Iterator[Finding]:
    for name, tenant in oracle.run.items():
        steal = tenant.steal / ((tenant.steal + tenant.cpus) or 1)
        severity = min(steal / PRECEDENCE_STEAL, tenant.wakeup_ms[99] / PRECEDENCE_MS)
        if severity > 1 and all(_is_ahead_of_all(rules, name) for rules in oracle.all_rules):
            yield Finding("precedence", name, severity,
                          f"outweighs all others, yet waits for {steal:.0%} of its time, and for "
                          f"{tenant.wakeup_ms[99]:.1f} ms at the 99th percentile of its wake-ups")


@functools.cache
def _alone(threads: Threads) -> tuple[float, float]:
    """The rounds that a barrier makes in a second on whole cores, and the CPUs that it uses."""
    seconds = 0.5
    alone = simulate(HostSpec(Topology(threads.count), (Group("gang"),),
                              (Tenant("gang", "vm", "gang", (replace(threads, pins=None),)),),
                              warmup_s=0.05, seconds=seconds))
    if alone.failure:
        raise LabError(f"a gang of {threads.count} fails on a host of its own: {alone.failure}")
    gang = alone.run["gang"]
    return gang.threads[0].steps / seconds, gang.cpus


def _gang_bound(rules: Rules, vm: Tenant, gang: Threads, packing: float | None) -> float:
    """The part of its limit that a gang must reach. It is 0 on hosts for which none is promised."""
    spec = rules.spec
    if spec.changes or vm.class_ != "normal" or rules.spare or any(
            tenant.reserve or tenant.start_s or tenant.end_s or rules.quota(tenant.name)
            or rules.is_confined(tenant.name) for tenant in spec.tenants):
        return 0
    if packing is not None:
        return GANG_BESIDE_BUSY * packing * (len(vm.threads) == 1)
    others = [tenant for tenant in spec.tenants if tenant is not vm]
    is_among_light = (sum(tenant.want for tenant in others) <= LIGHT_LOAD * spec.machine.capacity
                      and all(each.duty < 1 for tenant in others for each in tenant.threads)
                      and all(group.weight == Group.weight for group in spec.groups))
    return GANG_AMONG_LIGHT[gang.does] * (is_among_light and 2 * vm.width <= spec.machine.cpus)


def _gangs(oracle: Oracle, packing: float | None) -> Iterator[Finding]:
    spec, rules = oracle.spec, Rules(oracle.spec)
    for vm in spec.tenants:
        gang, measured = vm.threads[0], oracle.run[vm.name]
        if vm.kind != "vm" or gang.does not in GANG_AMONG_LIGHT or gang.count < 2:
            continue
        if bound := _gang_bound(rules, vm, gang, packing):
            rounds, cpus = _alone(gang)
            share = fmean(oracle.share_if_busy(vm.name, number, [1] * vm.width)
                          - sum(window.wants[vm.name][gang.count:])
                          for number, window in enumerate(oracle.windows))
            limit = rounds * min(1, share / cpus) * spec.machine.capacity / spec.machine.cpus
            if limit > 0:
                part = measured.threads[0].steps / spec.seconds / limit
                yield Finding("gang", vm.name, bound / max(part, 0.01),
                              f"does {part:.2f} of its limit, and should do {bound:.2f}")


def judge(spec: HostSpec, simulation: Simulation) -> list[Finding]:
    """The worst finding of each check for each tenant."""
    if simulation.failure:
        return [Finding("safety", "", math.inf, f"fails: {simulation.failure}")]
    oracle, idle = Oracle(spec, simulation.run), simulation.idle_beside_work
    findings = [
        *_shares(oracle), *_quotas(oracle), *_floors(oracle), *_waits(oracle), *_weights(oracle),
        *_precedence(oracle), *_gangs(oracle, simulation.packing),
        Finding("idle", "", idle / (IDLE_PART * spec.machine.cpus),
                f"leaves {idle:.2f} CPUs idle while tasks wait")]
    findings.sort(key=lambda finding: finding.severity)
    return list({(finding.check, finding.tenant): finding
                 for finding in findings if finding.severity > 1}.values())[::-1]


def broken_on(spec: HostSpec) -> list[Finding]:
    return judge(spec, simulate(spec))
