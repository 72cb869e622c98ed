# SPDX-License-Identifier: GPL-2.0-only
"""Do three busy guests get what their weights and quotas say?"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..ideal import Claim, max_min_shares
from ..report import PERCENT, Report
from ..rig import LAB_SIZE, Metrics, Rig, Window
from ..stats import always, mean

ROUNDS = 5
GUESTS = 3
SECONDS = 3
PERIOD_US = 100_000


class Limits(NamedTuple):
    weight: int = 100
    quota: float | None = None  # In CPUs.
    burst: float = 0  # In CPUs, for one period.


# A case reported on 40 CPUs, where the heaviest VM was capped at 8: a fifth of the host.
WEIGHTS = [Limits(100), Limits(200), Limits(400, quota=LAB_SIZE.cpus / 5)]
QUOTAS = [Limits(quota=0.1), Limits(quota=0.5, burst=0.25), Limits(quota=0.02)]


def _set_limits(rig: Rig, limits: Sequence[Limits]) -> None:
    for guest, (weight, quota, burst) in zip(rig.guests, limits):
        maximum = round(quota * PERIOD_US) if quota else "max"
        rig.host.write(f"{guest.cgroup}/cpu.weight", str(weight))
        rig.host.write(f"{guest.cgroup}/cpu.max", f"{maximum} {PERIOD_US}")
        rig.host.write(f"{guest.cgroup}/cpu.max.burst", str(round(burst * PERIOD_US)))


def _watch(rig: Rig, limits: Sequence[Limits], window_s: float) -> list[Window]:
    rig.keep_busy(range(GUESTS))
    _set_limits(rig, limits)
    windows, _ = rig.watch(GUESTS, window_s, round(SECONDS / window_s))
    _set_limits(rig, [Limits()] * GUESTS)
    return windows


def _weights(rig: Rig) -> Metrics:
    limits = [vm._replace(quota=vm.quota and vm.quota * rig.cpus / LAB_SIZE.cpus) for vm in WEIGHTS]
    (window,) = _watch(rig, limits, SECONDS)
    owed = max_min_shares(rig.cpus, [Claim(vm.weight, vm.quota or rig.cpus) for vm in limits])
    metrics = {"busy": 1 - window.idle / window.seconds / rig.cpus}
    for index, used in enumerate(window.used):
        metrics[f"cpus.{index}"] = used / window.seconds
        metrics[f"of_ideal.{index}"] = used / window.seconds / owed[index]
    return metrics


def _equal(rig: Rig) -> Metrics:
    return {"deviation": max(abs(used / statistics.fmean(window.used) - 1)
                             for window in _watch(rig, [Limits()] * GUESTS, 1)
                             for used in window.used)}


def _quotas(rig: Rig) -> Metrics:
    def of_allowance(index: int, span: Sequence[Window]) -> float:
        _, quota, burst = QUOTAS[index]
        assert quota
        allowance = quota * sum(window.seconds for window in span) + burst * PERIOD_US / 1e6
        return sum(window.used[index] for window in span) / allowance

    periods = _watch(rig, QUOTAS, PERIOD_US / 1e6)
    metrics = {}
    for index in range(GUESTS):
        metrics[f"overall.{index}"] = of_allowance(index, periods)
        metrics[f"worst_ten.{index}"] = max(of_allowance(index, periods[first:first + 10])
                                            for first in range(len(periods) - 9))
    return metrics


def judge(results: Results, report: Report) -> None:
    table = report.table("", DEFAULT, KVMSCHED)

    def line(case: str, metric: str, claim: str, every_time: bool = False, **bound: float) -> None:
        default, ours = (results.series(side, case, metric) for side in (DEFAULT, KVMSCHED))
        table.row(f"{case}: {claim}", PERCENT, mean(default), mean(ours))
        report.target(f"{case}: {claim}", PERCENT, (always if every_time else mean)(ours), **bound)

    for index, vm in enumerate(WEIGHTS):
        line("weights", f"of_ideal.{index}",
             f"weight {vm.weight}{', capped' if vm.quota else ''}, of its ideal share",
             at_least=0.98, at_most=1.02)
    line("weights", "busy", "CPUs in use", at_least=0.995)
    line("equal", "deviation", "worst deviation in one second", every_time=True, at_most=0.015)
    for index, vm in enumerate(QUOTAS):
        name = f"{vm.quota} CPU{' with burst' if vm.burst else ''}"
        if vm.quota and vm.quota >= 0.1:
            line("quotas", f"worst_ten.{index}", f"{name}, worst ten periods, of the allowance",
                 every_time=True, at_most=1.02)
        else:  # So small a quota may be overshot, and repaid later.
            line("quotas", f"overall.{index}", f"{name}, overall, of the allowance", at_most=1.02)


CASES = {"weights": _weights, "equal": _equal, "quotas": _quotas}
SCENARIO = Scenario("shares", guests=GUESTS, cases={**CASES}, judge=judge,
                    sides=[Side(name, ROUNDS, list(CASES)) for name in (DEFAULT, KVMSCHED)])
