# SPDX-License-Identifier: GPL-2.0-only
"""Two guests that each want every CPU, in one small table."""

from .. import sharing
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..report import PERCENT, WHOLE, Report
from ..stats import geomean, mean

ROUNDS = 7
CASES = sharing.cases(["block", "spin", "compute"], [2], stacking=True)


def judge(results: Results, report: Report) -> None:
    table = report.table("beside a busy neighbour", DEFAULT, KVMSCHED, "ratio")

    def share(label: str, case: str, metric: str) -> None:
        table.row(label, PERCENT,
                  *(mean(results.series(side, case, metric)) for side in (DEFAULT, KVMSCHED)))

    def speed(label: str, case: str) -> None:
        table.row(label, WHOLE,
                  *(geomean(results.series(side, case, "rate")) for side in (DEFAULT, KVMSCHED)),
                  geomean(results.ratio(case, "rate")), ratios=1)

    share("sibling vCPUs stacked on one CPU", "compute-2x", "stacked")
    speed("blocking barrier, meetings/s", "block-2x")
    share("  neighbour's CPU, of its fair share", "block-2x", "neighbour")
    speed("spinning barrier, meetings/s", "spin-2x")
    share("  neighbour's CPU, of its fair share", "spin-2x", "neighbour")
    speed("no synchronisation, steps/s", "compute-2x")


SCENARIO = Scenario("demo", guests=2, cases=CASES, judge=judge,
                    sides=[Side(name, ROUNDS, list(CASES)) for name in (DEFAULT, KVMSCHED)])
