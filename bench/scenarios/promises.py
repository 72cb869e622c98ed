# SPDX-License-Identifier: GPL-2.0-only
"""What gangs must not cost: long waits, late wake-ups on the host, or pinned and capped VMs."""

import functools
import statistics

from lab import trace

from .. import mixes, sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, both_sides
from ..report import PERCENT, PLAIN, TIMES, Report
from ..rig import Metrics, Rig, finish
from ..stats import geomean, mean

SECONDS = 2
QUOTA_CPUS = 2
ODD = sharing.fixed(mixes.LISTED["odd"])


def _pinned(workload: str, rig: Rig) -> Metrics:
    """Every VM is, with its vCPUs on successive CPUs."""
    rig.pinning = lambda position, _: position % rig.cpus
    metrics = sharing.measure(workload, ODD, rig)
    rig.unpin()
    return metrics


def _capped(workload: str, rig: Rig) -> Metrics:
    limit = f"{rig.guests[0].cgroup}/cpu.max"
    rig.host.write(limit, f"{QUOTA_CPUS * 100_000} 100000")
    metrics = sharing.measure(workload, ODD, rig)
    rig.host.write(limit, "max")
    return metrics


def _fill_host(rig: Rig) -> float:
    """Each vCPU is owed a quarter of a CPU. Returns the part of the CPUs in use."""
    rig.populate(mixes.LISTED["full"])
    rig.keep_busy([0])
    (window,), _ = rig.watch(1, rig.seconds / 2)
    return 1 - window.idle / rig.cpus


def _waits(rig: Rig) -> Metrics:
    busy = _fill_host(rig)
    tids = {*rig.tids[0], *(tid for each in rig.neighbours for tid in each.tids)}
    since: dict[int, float] = {}
    waits = []
    for switch in trace.switches(rig.host, SECONDS):
        if switch.next in since:
            waits.append(switch.at - since.pop(switch.next))
        if switch.preempted and switch.prev in tids:
            since[switch.prev] = switch.at
    return {"busy": busy, "p999_ms": 1000 * statistics.quantiles(waits, n=1000)[-1]}


def _wakeups(rig: Rig) -> Metrics:
    _fill_host(rig)
    job = rig.host.start_in(
        rig.host.cgroup("light"),
        f"wakeups --threads 1 --work {rig.work // 20} --nap 0.001 --seconds {SECONDS}")
    return {"p999_ms": finish(job)["p999_us"] / 1000}


def judge(results: Results, report: Report) -> None:
    table = report.table("at 4x", DEFAULT, KVMSCHED)
    for claim, case, metric, form, bound in (
            ("CPUs in use", "waits", "busy", PERCENT, {"at_least": 0.99}),
            ("a busy vCPU's wait, 99.9th percentile, ms", "waits", "p999_ms", PLAIN,
             {"at_most": 32.0}),
            ("a light host task's wake-up, 99.9th percentile, ms", "wakeups", "p999_ms", PLAIN,
             {"at_most": 1.0})):
        default, ours = (mean(results.series(side, case, metric)) for side in (DEFAULT, KVMSCHED))
        table.row(claim, form, default, ours)
        report.target(claim, form, ours, **bound)
    table = report.table("throughput", DEFAULT, "its CPUs", KVMSCHED, "its CPUs")
    for case in CONFINED:
        table.figures(case, *(mean(results.series(side, case, metric))
                              for side in (DEFAULT, KVMSCHED) for metric in ("rate", "cpus")))
        report.target(f"{case}: throughput over the default's", TIMES,
                      geomean(results.ratio(case, "rate")), at_least=1)


CONFINED = {f"{workload}-{name}": functools.partial(measure, workload)
            for workload in ("spin", "block")
            for name, measure in (("pinned", _pinned), ("capped", _capped))}
BOOT = Boot({**CONFINED, "waits": _waits, "wakeups": _wakeups}, 16, [8])
SCENARIO = Scenario("promises", [BOOT], both_sides(2, BOOT), judge)
