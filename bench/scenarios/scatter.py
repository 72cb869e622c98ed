# SPDX-License-Identifier: GPL-2.0-only
"""The report of 2017 on stacked vCPUs, on 40 CPUs. Its figures for shares are in shares.py.

Linpack and hackbench are too slow to emulate at that size, and run on 8 CPUs. A barrier that
spins stands in for the first, and one that blocks for the second.
"""

import functools

from .. import contest, programs, sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, both_sides
from ..report import PERCENT, TIMES, Report
from ..stats import geomean, mean

HOSTS = sharing.hosts((1, 2))
NAMES = ("linpack", "hackbench")
WIDE = Boot(sharing.cases(["spin", "block"], HOSTS, stacking=True), 40, [20], caches=2, scales=True)
REAL = Boot(contest.cases(NAMES, HOSTS), 8, [4], scales=True,
            prepare=functools.partial(contest.prepare, NAMES, False))


def judge(results: Results, report: Report) -> None:
    table = report.table("throughput at 2x", "the report's remedy",
                         f"{KVMSCHED} over the {DEFAULT}")
    for label, reported, case in (("Linpack, 40 CPUs (ours: a STAND-IN)", "1.05x", "spin-2x"),
                                  ("Linpack (ours: 8 CPUs)", "1.05x", "linpack-2x"),
                                  ("hackbench, 40 CPUs (ours: a STAND-IN)", "1.21x", "block-2x"),
                                  ("hackbench (ours: 8 CPUs)", "1.21x", "hackbench-2x")):
        table.beside(label, reported, TIMES, geomean(results.ratio(case, "rate")))
    sharing.tabulate(results, report, SCENARIO.cases)

    table = report.table("samples with siblings stacked", DEFAULT, KVMSCHED)
    for case in ("spin-2x", "block-2x"):
        default, ours = (mean(results.series(side, case, "stacked"))
                         for side in (DEFAULT, KVMSCHED))
        table.row(case, PERCENT, default, ours)
        report.target(f"{case}: samples with siblings stacked", PERCENT, ours, at_most=0.02)
    sharing.judge_no_loss(results, report, ["spin-2x", "linpack-2x"], 1.05)
    sharing.judge_no_loss(results, report, ["block-2x", "hackbench-2x"], 1.21)
    sharing.judge_neighbours(results, report, (case for case in SCENARIO.cases if "2x" in case))


SCENARIO = Scenario("scatter", [WIDE, REAL], both_sides(2, WIDE, REAL), judge,
                    layers=[programs.layer], seconds=0.5)
