# SPDX-License-Identifier: GPL-2.0-only
"""Whether a tenant is worse off under kvmsched than on the same host under the default."""

import math
from collections.abc import Iterator
from statistics import fmean

from .model import HostSpec, Tenant
from .oracle import Oracle
from .run import Finding, Run, TenantRun, ThreadRun

LOW_SHARE = "harmed-share"
SHARE_PART = 0.95
LIGHT_PART = 0.5  # Of its share. A tenant that wants less is judged by its wake-ups.
WAKEUP_FACTOR, WAKEUP_MS = 2, 4
WAIT_FACTOR, WAIT_MS = 3, 50
EXEMPT_BELOW = 1 / 20  # Of a CPU.
# No tenant can do better than this under the default: it gets any share, and never waits.
UNBEATABLE = TenantRun([ThreadRun(ran=[math.inf], waited=[0])], wakeups=1, wakeup_ms={99: 0})


def _share(oracle: Oracle, tenant: Tenant, default: TenantRun) -> Iterator[Finding]:
    cpus = oracle.run[tenant.name].cpus
    if cpus < SHARE_PART * default.cpus and (short := oracle.shortfall(tenant.name, SHARE_PART)):
        got, owed = short
        yield Finding(LOW_SHARE, tenant.name,
                      (1 - max(got / owed, cpus / default.cpus)) / (1 - SHARE_PART),
                      f"gets {cpus:.2f} CPUs for the default's {default.cpus:.2f}; while busy, "
                      f"it gets {got:.2f} and is owed {owed:.2f}")


def _is_light(oracle: Oracle, tenant: Tenant) -> bool:
    machine = oracle.spec.machine
    share = fmean(oracle.share_if_busy(tenant.name, number, [1] * tenant.width)
                  for number in range(len(oracle.windows)))
    return tenant.want * machine.cpus / machine.capacity < LIGHT_PART * share


def _wakeups(oracle: Oracle, tenant: Tenant, default: TenantRun) -> Iterator[Finding]:
    ours, theirs = oracle.run[tenant.name].wakeup_ms[99], default.wakeup_ms[99]
    allowed = max(WAKEUP_FACTOR * theirs, theirs + WAKEUP_MS)
    if default.wakeups and ours > allowed and _is_light(oracle, tenant):
        yield Finding("harmed-wakeups", tenant.name, ours / allowed,
                      f"wakes within {ours:.1f} ms at the 99th percentile, for the default's "
                      f"{theirs:.1f}")


def _wait(oracle: Oracle, tenant: Tenant, default: TenantRun) -> Iterator[Finding]:
    allowed = max(WAIT_FACTOR * default.longest_wait_ms, WAIT_MS)
    if waits := [thread.longest_wait_ms
                 for index, thread in enumerate(oracle.run[tenant.name].threads)
                 if thread.longest_wait_ms > allowed
                 and oracle.owed_while_waiting(tenant.name, index) >= EXEMPT_BELOW]:
        yield Finding("harmed-wait", tenant.name, max(waits) / allowed,
                      f"waits for up to {max(waits):.0f} ms, for the default's "
                      f"{default.longest_wait_ms:.0f}")


def harms(spec: HostSpec, default: Run, ours: Run) -> list[Finding]:
    """The worst comes first. A spare or limited VM is meant to do worse than by default."""
    oracle = Oracle(spec, ours)
    tenants = [tenant for tenant in spec.tenants if not any(
        tenant.name in rules.spare or rules.tenants[tenant.name].limit
        for rules in oracle.all_rules)]
    return sorted((finding for tenant in tenants for check in (_share, _wakeups, _wait)
                   for finding in check(oracle, tenant, default[tenant.name])),
                  key=lambda finding: -finding.severity)


def may_harm(spec: HostSpec, ours: Run) -> bool:
    """Whether any run under the default could show that a tenant was harmed in this one."""
    return bool(harms(spec, dict.fromkeys(ours, UNBEATABLE), ours))
