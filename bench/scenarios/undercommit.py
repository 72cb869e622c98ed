# SPDX-License-Identifier: GPL-2.0-only
"""With a CPU for every vCPU there is nothing to gain. Is anything lost?"""

import functools

from .. import contest, sharing
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..report import TIMES, Report
from ..stats import geomean, pool

ROUNDS = 6
ROUNDS_WITHOUT = 2
CASES = sharing.cases(list(sharing.WORKLOADS), [1]) | contest.cases(["pbzip2"], [1])
# Emulation makes an IPI so dear that the shootdown loop says nothing about hardware.
JUDGED = [case for case in CASES if case != "shootdown-1x"]
# Each mechanism is switched off for the case that exercises it most.
WITHOUT = {"no-scatter": "block-1x", "no-boost": "pause-1x", "no-ipi": "block-1x",
           "no-cosched": "shootdown-1x"}


def judge(results: Results, report: Report) -> None:
    sharing.tabulate_throughput(results, report, list(CASES))
    report.target("all but shootdown, pooled: throughput over the default's", TIMES,
                  geomean(pool(results.ratio(case, "rate") for case in JUDGED)), at_least=0.98)

    table = report.table("throughput with a mechanism off", f"over {DEFAULT}", f"over {KVMSCHED}")
    for side, case in WITHOUT.items():
        table.row(f"{side}: {case}", TIMES, *(geomean(results.ratio(case, "rate", side, base))
                                              for base in (DEFAULT, KVMSCHED)))


SCENARIO = Scenario(
    "undercommit", guests=1, cases=CASES, judge=judge,
    prepare=functools.partial(contest.prepare, ["pbzip2"], False),
    sides=[*(Side(name, ROUNDS, list(CASES)) for name in (DEFAULT, KVMSCHED)),
           *(Side(name, ROUNDS_WITHOUT, [case]) for name, case in WITHOUT.items())])
