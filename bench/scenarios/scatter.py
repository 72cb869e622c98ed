# SPDX-License-Identifier: GPL-2.0-only
"""Do a guest's vCPUs stay off each other's CPUs, and what does that buy?"""

from .. import sharing
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..report import PERCENT, TIMES, Report
from ..stats import geomean, mean, pool

ROUNDS = 8
LOADS = (2, 3)
CASES = sharing.cases(["block", "compute"], LOADS, stacking=True)


def judge(results: Results, report: Report) -> None:
    table = report.table("samples with siblings stacked", DEFAULT, KVMSCHED)
    for case in CASES:
        default, ours = (mean(results.series(side, case, "stacked"))
                         for side in (DEFAULT, KVMSCHED))
        table.row(case, PERCENT, default, ours)
        report.target(f"{case}: samples with siblings stacked", PERCENT, ours, at_most=0.02)

    sharing.tabulate_throughput(results, report, list(CASES))
    for load in LOADS:
        sharing.judge_speedup(results, report, f"block-{load}x", at_least=1.25)
    report.target("compute, pooled: throughput over the default's", TIMES,
                  geomean(pool(results.ratio(f"compute-{load}x", "rate") for load in LOADS)),
                  at_least=0.98)
    sharing.judge_neighbours(results, report, list(CASES))


SCENARIO = Scenario("scatter", guests=max(LOADS), cases=CASES, judge=judge,
                    sides=[Side(name, ROUNDS, list(CASES)) for name in (DEFAULT, KVMSCHED)])
