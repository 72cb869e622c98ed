# SPDX-License-Identifier: GPL-2.0-only
"""What the guests of a host say of the two schedulers. It uses none of a trial's figures.

A VM's *work* is the bursts and rounds that it has finished, each at its mean length. A vCPU that
only computes counts nothing, so its work is its CPU time. A VM's *latency* is the 99th percentile
of how late it woke. Work decides first. Latency counts only for a VM that has no busy vCPU.
"""

from collections.abc import Sequence
from statistics import fmean, median

from .harm import SHARE_PART
from .model import Change, HostSpec, Tenant
from .oracle import Oracle
from .run import Run

BETTER, WORSE, NEITHER = "better", "worse", "no difference shown"
WORK_FACTOR = 1.05
GRAVE_PART = 0.5  # Of its work.
LATENCY_FACTOR, LATENCY_MS = 2, 1


def work_of(spec: HostSpec, vm: Tenant, runs: Sequence[Run]) -> float:
    """In CPUs."""
    return fmean(sum(fmean(thread.ran) if threads.does == "computes"
                     else thread.steps * fmean(threads.work_us) / 1e6 / spec.seconds
                     for (threads, _), thread in zip(vm.each_thread(), run[vm.name].threads))
                 for run in runs)


def latency_of(vm: Tenant, runs: Sequence[Run]) -> float:
    return median(run[vm.name].wakeup_ms[99] for run in runs)


def _is_excused(spec: HostSpec, vm: Tenant, default: Sequence[Run], ours: Sequence[Run]) -> bool:
    """It is spare, or it lost CPU time and still has what the weights alone give it."""
    if vm.class_ == "spare":
        return True
    by_weights = spec.after(*(change for tenant in spec.tenants for change in (
        Change(0, tenant.name, "reserve", 0), Change(0, tenant.name, "limit", 0))))
    before, after = (fmean(run[vm.name].cpus for run in runs) for runs in (default, ours))
    # The whole machine is divided, since a limit may have left CPUs idle.
    share = fmean(oracle.share_if_busy(vm.name, number, window.wants[vm.name])
                  for oracle in (Oracle(by_weights, run) for run in ours)
                  for number, window in enumerate(oracle.windows))
    return before > after >= SHARE_PART * share


def of_vm(spec: HostSpec, vm: Tenant, default: Sequence[Run], ours: Sequence[Run]) -> str:
    before, after = work_of(spec, vm, default), work_of(spec, vm, ours)
    if after > WORK_FACTOR * before:
        return BETTER
    if before > WORK_FACTOR * after:
        return NEITHER if _is_excused(spec, vm, default, ours) else WORSE
    if any(threads.duty == 1 for threads in vm.threads):
        return NEITHER
    before, after = latency_of(vm, default), latency_of(vm, ours)
    if before > max(LATENCY_FACTOR * after, after + LATENCY_MS):
        return BETTER
    if after > max(LATENCY_FACTOR * before, before + LATENCY_MS) and vm.class_ != "spare":
        return WORSE
    return NEITHER


def of_host(spec: HostSpec, default: Sequence[Run], ours: Sequence[Run]) -> str:
    """The majority of the VMs that differ decides, unless a VM that lost has lost half its work."""
    verdicts = {vm: of_vm(spec, vm, default, ours) for vm in spec.tenants if vm.kind == "vm"}
    if any(verdict == WORSE and work_of(spec, vm, ours) < GRAVE_PART * work_of(spec, vm, default)
           for vm, verdict in verdicts.items()):
        return WORSE
    lead = sum((verdict == BETTER) - (verdict == WORSE) for verdict in verdicts.values())
    return BETTER if lead > 0 else WORSE if lead < 0 else NEITHER
