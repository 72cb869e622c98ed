# SPDX-License-Identifier: GPL-2.0-only
"""The report of 2012 on pause-loop exits: a guest as wide as its host of 32 CPUs, at 1x to 4x.

ebizzy spends its time in TLB shootdowns, so a loop of those stands in for it. dbench is too slow
to emulate at that size, and runs on 8 CPUs.
"""

import functools

from .. import contest, programs, sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, both_sides
from ..report import TIMES, Report
from ..stats import geomean

HOSTS = sharing.hosts((1, 2, 3, 4), sharing.as_wide)
WIDE = Boot(sharing.calmed(sharing.cases(["shootdown"], HOSTS)), 32, [32], scales=True)
REAL = Boot(contest.cases(["dbench"], HOSTS), 8, [8], scales=True,
            prepare=functools.partial(contest.prepare, ["dbench"], False))
LABELS = {"shootdown": "ebizzy, 32 CPUs (ours: a STAND-IN)", "dbench": "dbench (ours: 8 CPUs)"}
REPORTED = {"shootdown-1x": "2.41x", "dbench-1x": "1.51x"}


def judge(results: Results, report: Report) -> None:
    table = report.table("throughput", "the report's remedy over its kernel",
                         f"{KVMSCHED} over the {DEFAULT}, which has that remedy")
    for name, label in LABELS.items():
        for host in HOSTS:
            table.beside(f"{label}, {host}", REPORTED.get(f"{name}-{host}", "0.97x to 1.53x"),
                         TIMES, geomean(results.ratio(f"{name}-{host}", "rate")))
    sharing.tabulate(results, report, SCENARIO.cases)
    sharing.judge_no_loss(results, report, SCENARIO.cases, 0.98)


SCENARIO = Scenario("undercommit", [WIDE, REAL], both_sides(2, WIDE, REAL), judge,
                    layers=[programs.layer], seconds=0.5)
