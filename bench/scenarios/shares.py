# SPDX-License-Identifier: GPL-2.0-only
"""Do busy VMs get what their weights and quotas say? On the 40 CPUs of the report of 2017."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, both_sides
from ..ideal import Claim, max_min_shares
from ..mixes import Vm
from ..report import PERCENT, Report
from ..rig import Metrics, Rig, Window
from ..stats import always, mean

SECONDS = 5
QUOTA_SECONDS = 10
PERIOD_US = 100_000


class Tenant(NamedTuple):
    vcpus: int
    weight: int = 100
    quota: float | None = None  # In CPUs.


def _set_limits(rig: Rig, tenants: Sequence[Tenant]) -> None:
    for neighbour, (_, weight, quota) in zip(rig.neighbours, tenants):
        maximum = round(quota * PERIOD_US) if quota else "max"
        rig.host.write(f"{neighbour.process.group}/cpu.weight", str(weight))
        rig.host.write(f"{neighbour.process.group}/cpu.max", f"{maximum} {PERIOD_US}")


def _watch(rig: Rig, tenants: Sequence[Tenant], window_s: float, windows: int = 1) -> list[Window]:
    rig.populate([Vm(tenant.vcpus) for tenant in tenants])
    _set_limits(rig, tenants)
    found, _ = rig.watch(0, window_s, windows)
    _set_limits(rig, [Tenant(tenant.vcpus) for tenant in tenants])
    return found


def _against_ideal(rig: Rig, tenants: Sequence[Tenant], seconds: float = SECONDS) -> Metrics:
    (window,) = _watch(rig, tenants, seconds)
    owed = max_min_shares(rig.cpus, [
        Claim(weight * (vcpus if rig.weighs_vcpus else 1), min(vcpus, quota or vcpus))
        for vcpus, weight, quota in tenants])
    return {**window.of_host(rig.cpus), "first_cpus": window.neighbours[0],
            "error": max(abs(got / share - 1) for got, share in zip(window.neighbours, owed))}


def _weights(rig: Rig) -> Metrics:
    """1:2:4, with the heaviest capped at a fifth of the host."""
    return _against_ideal(rig, [Tenant(rig.cpus, 100), Tenant(rig.cpus, 200),
                                Tenant(rig.cpus, 400, rig.cpus / 5)])


def _widths(rig: Rig) -> Metrics:
    """A VM as wide as the host, beside as many vCPUs in pairs."""
    return _against_ideal(rig, [Tenant(rig.cpus), *[Tenant(2)] * (rig.cpus // 2)])


def _quotas(rig: Rig) -> Metrics:
    return _against_ideal(rig, [Tenant(2, quota=0.1), Tenant(4, quota=0.5), Tenant(8, quota=2.5)],
                          QUOTA_SECONDS)


def _equal(rig: Rig) -> Metrics:
    windows = _watch(rig, [Tenant(max(1, rig.cpus // 5))] * 10, 1, SECONDS)
    return {"swing": max(abs(got / statistics.fmean(window.neighbours) - 1)
                         for window in windows for got in window.neighbours)}


def judge(results: Results, report: Report) -> None:
    table = report.table("", "the report: before, after", DEFAULT, KVMSCHED)

    def line(case: str, metric: str, claim: str, reported: str = "", **bound: float) -> None:
        summary = always if metric == "swing" else mean
        default, ours = (summary(results.series(side, case, metric))
                         for side in (DEFAULT, KVMSCHED))
        table.beside(f"{case}: {claim}", reported, PERCENT, default, ours)
        report.target(f"{case}: {claim}", PERCENT, ours, **bound)

    line("weights", "busy", "CPUs in use", "under 97.5%, 100%", at_least=0.99)
    line("equal", "swing", "worst swing in one second", "10%, 3%", at_most=0.015)
    for case in ("weights", "widths", "quotas"):
        line(case, "error", "worst error of a share", at_most=0.02)
    report.table("CPUs", DEFAULT, KVMSCHED).figures("widths: the wide VM", *(
        mean(results.series(side, "widths", "first_cpus")) for side in (DEFAULT, KVMSCHED)))


BOOT = Boot({"weights": _weights, "widths": _widths, "equal": _equal, "quotas": _quotas}, 40,
            caches=2, scales=True)
SCENARIO = Scenario("shares", [BOOT], both_sides(2, BOOT), judge)
