# SPDX-License-Identifier: GPL-2.0-only
"""One guest's workload beside busy neighbours: the cases, and the figures drawn from them.

A case is called WORKLOAD-Nx, for N guests that each have a vCPU for every CPU. 1x is alone.
"""

import functools
from collections.abc import Callable, Sequence

from .experiment import DEFAULT, KVMSCHED, Results
from .ideal import Claim, max_min_shares
from .report import PERCENT, PLAIN, TIMES, WHOLE, Report
from .rig import LEAD_S, SKEW_S, Metrics, Rig, finish
from .stats import Series, geomean, mean, pool, quotient

WINDOW = "--warmup {lead:g} --seconds {seconds} --linger {linger}"
WORKLOADS = {
    "compute": "compute --work {work} " + WINDOW,
    "block": "barrier block --work {work} " + WINDOW,
    "spin": "barrier spin --work {work} " + WINDOW,
    "pause": "barrier pause --work {work} " + WINDOW,
    "shootdown": "shootdown tlb --work 1000 " + WINDOW,
}


def command(workload: str, rig: Rig) -> str:
    return WORKLOADS[workload].format(work=rig.work, lead=LEAD_S, seconds=rig.seconds,
                                      linger=2 * SKEW_S)


def with_shares(metrics: Metrics, used: Sequence[float], available: float) -> Metrics:
    """Takes the CPUs that the workload used, and then each neighbour."""
    own, *others = used
    metrics = metrics | {"cpus": own, "rate_per_cpu": metrics["rate"] / own}
    if others:
        # What the workload leaves unused is owed to the neighbours too.
        owed = max_min_shares(available, [Claim(1, own)] + [Claim(1, available)] * len(others))[1]
        metrics |= {"neighbour_cpus": min(others), "neighbour": min(others) / owed}
    return metrics


def _measure(workload: str, nr_guests: int, stacking: bool, rig: Rig) -> Metrics:
    rig.keep_busy(range(1, nr_guests))
    job = rig.guests[0].start(command(workload, rig))
    (window,), metrics = rig.watch(nr_guests, rig.seconds, stacking=stacking)
    metrics |= finish(job)
    return with_shares(metrics, [used / window.seconds for used in window.used],
                       rig.cpus - window.resting / window.seconds)


def cases(workloads: Sequence[str], loads: Sequence[int],
          stacking: bool = False) -> dict[str, Callable[[Rig], Metrics]]:
    return {f"{workload}-{load}x": functools.partial(_measure, workload, load, stacking)
            for workload in workloads for load in loads}


def efficiency(results: Results, side: str, workload: str, load: int) -> Series:
    """The throughput that a workload keeps, over what one that never synchronises keeps."""
    def kept(name: str) -> Series:
        return quotient(results.series(side, f"{name}-{load}x", "rate"),
                        results.series(DEFAULT, f"{name}-1x", "rate"))

    return quotient(kept(workload), kept("compute"))


def pooled(results: Results, names: Sequence[str], load: int, metric: str = "rate") -> Series:
    return pool(results.ratio(f"{name}-{load}x", metric) for name in names)


def tabulate_throughput(results: Results, report: Report, names: Sequence[str]) -> None:
    table = report.table("throughput, per second", DEFAULT, KVMSCHED, "ratio", "per CPU-second")
    for case in names:
        table.row(case, WHOLE, geomean(results.series(DEFAULT, case, "rate")),
                  geomean(results.series(KVMSCHED, case, "rate")),
                  geomean(results.ratio(case, "rate")),
                  geomean(results.ratio(case, "rate_per_cpu")), ratios=2)


def tabulate_by_load(results: Results, report: Report, rows: dict[str, Sequence[str]],
                     loads: Sequence[int]) -> None:
    """Takes each row's label, and the workloads that it pools."""
    for title, metric in (("throughput over the default's", "rate"),
                          ("the same per CPU-second", "rate_per_cpu")):
        table = report.table(title, *(f"{load}x" for load in loads))
        for label, names in rows.items():
            table.row(label, TIMES,
                      *(geomean(pooled(results, names, load, metric)) for load in loads))


def tabulate_shares(results: Results, report: Report, cases: dict[str, str]) -> None:
    """Takes each row's label and case."""
    columns = [(side, title, metric) for side in (DEFAULT, KVMSCHED) for title, metric in (
        (side, "rate"), ("its CPUs", "cpus"), ("worst neighbour's", "neighbour_cpus"))]
    table = report.table("throughput and shares", *(title for _, title, _ in columns))
    for label, case in cases.items():
        table.figures(label, *(geomean(results.series(side, case, metric))
                               for side, _, metric in columns))


def judge_gain(report: Report, what: str, at_least: float, ratio: Callable[[str], Series]) -> None:
    """A gain that comes with a different share of the CPUs must hold per CPU-second as well."""
    report.target(f"{what}: throughput over the default's", TIMES, geomean(ratio("rate")),
                  at_least=at_least)
    share = geomean(ratio("cpus"))
    if share.low > 1 or share.high < 1:
        report.target(f"{what}: the same per CPU-second, as its share is "
                      + PLAIN.format(share.value) + " of the default's", TIMES,
                      geomean(ratio("rate_per_cpu")), at_least=at_least)


def judge_speedup(results: Results, report: Report, case: str, at_least: float) -> None:
    judge_gain(report, case, at_least, functools.partial(results.ratio, case))


def judge_neighbours(results: Results, report: Report, names: Sequence[str]) -> None:
    table = report.table("worst neighbour's CPU time, of its fair share", DEFAULT, KVMSCHED)
    for case in names:
        default, ours = (mean(results.series(side, case, "neighbour"))
                         for side in (DEFAULT, KVMSCHED))
        table.row(case, PERCENT, default, ours)
        report.target(f"{case}: neighbour's part of its fair share", PERCENT, ours, at_least=0.97)
