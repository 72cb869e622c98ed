# SPDX-License-Identifier: GPL-2.0-only
"""One guest's workload beside busy neighbours: the cases, and the figures drawn from them.

A case is called WORKLOAD-Nx, for N guests that each have a vCPU for every CPU. 1x is alone.
"""

import functools
from collections.abc import Callable, Sequence

from .experiment import DEFAULT, KVMSCHED, Results
from .ideal import Claim, max_min_shares
from .report import PERCENT, PLAIN, TIMES, WHOLE, Report
from .rig import LEAD_S, SAMPLE_S, SKEW_S, VCPUS, Metrics, Rig, finish
from .stats import Series, geomean, mean, quotient

WINDOW = f"--warmup {LEAD_S:g} --seconds {SAMPLE_S} --linger {2 * SKEW_S}"

PBZIP2_INPUT = "/tmp/pbzip2-input"
# Its smallest blocks: a sample this short would hold only one or two of the usual size.
TIMED_PBZIP2 = (f"size=$(stat -c %s {PBZIP2_INPUT}) && start=${{EPOCHREALTIME/./}} && "
                f"pbzip2 -p{VCPUS} -b1 -c {PBZIP2_INPUT} >/dev/null && "
                "echo rate=$((size * 1000000 / (${EPOCHREALTIME/./} - start)))")

WORKLOADS: dict[str, Callable[[int], str]] = {
    "compute": lambda work: f"compute --work {work} {WINDOW}",
    "block": lambda work: f"barrier block --work {work} {WINDOW}",
    "spin": lambda work: f"barrier spin --work {work} {WINDOW}",
    "pause": lambda work: f"barrier pause --work {work} {WINDOW}",
    "shootdown": lambda work: f"shootdown tlb --work 1000 {WINDOW}",
    "pbzip2": lambda work: f"compute --seconds {LEAD_S:g} >/dev/null && {TIMED_PBZIP2}",
}


def prepare_pbzip2(rig: Rig) -> None:
    """Sizes the input so that compressing it alone takes one sample's time."""
    def write_input(size: float) -> None:
        rig.guests[0].run(f"seq inf | head -c {size:.0f} >{PBZIP2_INPUT}")

    write_input(1e6)
    rate = max(finish(rig.guests[0].start(TIMED_PBZIP2))["rate"] for _ in range(2))
    write_input(rate * SAMPLE_S)


def _measure(workload: str, nr_guests: int, stacking: bool, rig: Rig) -> Metrics:
    rig.keep_busy(range(1, nr_guests))
    job = rig.guests[0].start(WORKLOADS[workload](rig.work))
    (window,), metrics = rig.watch(nr_guests, stacking=stacking)
    metrics |= finish(job)
    own, *others = (used / window.seconds for used in window.used)
    metrics |= {"cpus": own, "rate_per_cpu": metrics["rate"] / own}
    if others:
        # What the workload leaves unused is owed to the neighbours too.
        owed = max_min_shares(rig.cpus - window.resting / window.seconds,
                              [Claim(1, own)] + [Claim(1, VCPUS)] * len(others))[1]
        metrics |= {"neighbour_cpus": min(others), "neighbour": min(others) / owed}
    return metrics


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


def tabulate_throughput(results: Results, report: Report, names: Sequence[str]) -> None:
    table = report.table("throughput, per second", DEFAULT, KVMSCHED, "ratio", "per CPU-second")
    for case in names:
        table.row(case, WHOLE, geomean(results.series(DEFAULT, case, "rate")),
                  geomean(results.series(KVMSCHED, case, "rate")),
                  geomean(results.ratio(case, "rate")),
                  geomean(results.ratio(case, "rate_per_cpu")), ratios=2)


def judge_speedup(results: Results, report: Report, case: str, at_least: float) -> None:
    """A gain that comes with a different share of the CPUs must hold per CPU-second as well."""
    report.target(f"{case}: throughput over the default's", TIMES,
                  geomean(results.ratio(case, "rate")), at_least=at_least)
    share = geomean(results.ratio(case, "cpus"))
    if share.low > 1 or share.high < 1:
        report.target(f"{case}: the same per CPU-second, as its share is "
                      + PLAIN.format(share.value) + " of the default's", TIMES,
                      geomean(results.ratio(case, "rate_per_cpu")), at_least=at_least)


def judge_neighbours(results: Results, report: Report, names: Sequence[str]) -> None:
    table = report.table("worst neighbour's CPU time, of its fair share", DEFAULT, KVMSCHED)
    for case in names:
        default, ours = (mean(results.series(side, case, "neighbour"))
                         for side in (DEFAULT, KVMSCHED))
        table.row(case, PERCENT, default, ours)
        report.target(f"{case}: neighbour's part of its fair share", PERCENT, ours, at_least=0.97)
