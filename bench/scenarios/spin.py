# SPDX-License-Identifier: GPL-2.0-only
"""The report of 2021 on unanswered IPIs: a guest of 96 vCPUs on a host that is overcommitted.

pbzip2 is too slow to emulate at that size, and runs on 8 CPUs. It suffered from TLB shootdowns, so
a loop of those stands in for it.
"""

import functools

from .. import contest, ipi_latency, programs, sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side, both_sides
from ..report import TIMES, WHOLE, Report
from ..stats import geomean, mean

ROUNDS = 2
IPI = "ipi-latency"
HOSTS = sharing.hosts((1, 2), sharing.as_wide)
WIDE = Boot(sharing.calmed(sharing.cases(["shootdown"], HOSTS)), 96, [96], scales=True)
REAL = Boot(contest.cases(["pbzip2"], HOSTS) | sharing.cases(["pause"], HOSTS)
            | {IPI: ipi_latency.measure}, 8, [8], scales=True,
            prepare=functools.partial(contest.prepare, ["pbzip2"], False))
THROUGHPUTS = [case for boot in (WIDE, REAL) for case in boot.cases if case != IPI]
WITHOUT = {"no-boost": ["pause-2x", IPI], "no-ipi": ["pause-2x", IPI]}


def judge(results: Results, report: Report) -> None:
    table = report.table("throughput at 2x", "the report's three remedies",
                         f"{KVMSCHED} over the {DEFAULT}")
    for label, case in (("pbzip2, 96 vCPUs (ours: a STAND-IN)", "shootdown-2x"),
                        ("pbzip2 (ours: 8 vCPUs)", "pbzip2-2x")):
        table.beside(label, "1.103x, 1.066x, 1.038x", TIMES, geomean(results.ratio(case, "rate")))
    sharing.tabulate(results, report, THROUGHPUTS)
    sharing.tabulate_without(results, report, WITHOUT)

    sides = (DEFAULT, KVMSCHED, *WITHOUT)
    table = report.table("from an IPI to its preempted receiver", *sides)
    for label, metric in (("such IPIs in a sample", "waits"), ("median, us", "p50_us"),
                          ("99th percentile, us", "p99_us")):
        table.row(label, WHOLE, *(mean(results.series(side, IPI, metric)) for side in sides))
    report.target(f"{IPI}: 99th percentile over the default's", TIMES,
                  geomean(results.ratio(IPI, "p99_us")), at_most=0.25)
    sharing.judge_no_loss(results, report, ["shootdown-2x", "pbzip2-2x"], 1.1)
    sharing.judge_neighbours(results, report, (case for case in THROUGHPUTS if "2x" in case))


SCENARIO = Scenario(
    "spin", [WIDE, REAL], judge=judge, layers=[programs.layer], seconds=0.5,
    sides=[*both_sides(ROUNDS, WIDE, REAL), *(Side(name, ROUNDS, cases)
                                              for name, cases in WITHOUT.items())])
