# SPDX-License-Identifier: GPL-2.0-only
"""What does overcommit cost a guest whose vCPUs wait for each other?"""

import functools

from .. import contest, ipi_latency, sharing
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..report import PLAIN, TIMES, WHOLE, Report
from ..stats import geomean, mean

ROUNDS = 6
ROUNDS_WITHOUT = 3
LOADS = (2, 3, 4)
IPI = "ipi-latency"

ALONE = sharing.cases(list(sharing.WORKLOADS), [1]) | contest.cases(["pbzip2"], [1])
SHARED = (sharing.cases(["compute", "spin", "block"], LOADS)
          | sharing.cases(["pause", "shootdown"], [2]) | contest.cases(["pbzip2"], [2]))
# Each mechanism is switched off for the cases that it could bear on.
WITHOUT = {
    "no-scatter": ["spin-2x", "block-2x"],
    "no-boost": ["block-2x", "pause-2x", "pbzip2-2x", IPI],
    "no-ipi": ["block-2x", "pbzip2-2x", IPI],
    "no-cosched": ["spin-2x", "block-2x", "shootdown-2x"],
}


def _judge_efficiency(results: Results, report: Report) -> None:
    table = report.table("efficiency", DEFAULT, KVMSCHED)
    for case in SHARED:
        workload, load = case.removesuffix("x").split("-")
        default, ours = (geomean(sharing.efficiency(results, side, workload, int(load)))
                         for side in (DEFAULT, KVMSCHED))
        if workload != "compute":
            table.row(case, PLAIN, default, ours)
        if workload in ("spin", "block"):
            report.target(f"{case}: efficiency", PLAIN, ours, at_least=0.9)
        elif workload == "pbzip2":
            # Efficiency stands in where the limit of 1 leaves no room for the gain, unless the
            # default is so near the limit that doing nothing would pass.
            if 1 / 1.10 < default.value < 0.95:
                report.target(f"{case}: efficiency", PLAIN, ours, at_least=0.97)
            else:
                sharing.judge_speedup(results, report, case, at_least=1.10)


def _judge_ipis(results: Results, report: Report) -> None:
    table = report.table("from an IPI to its preempted receiver", DEFAULT, KVMSCHED, "ratio")
    table.row("such IPIs in a sample", WHOLE,
              *(mean(results.series(side, IPI, "waits")) for side in (DEFAULT, KVMSCHED)))
    for label, metric in (("median, us", "p50_us"), ("99th percentile, us", "p99_us")):
        table.row(label, WHOLE,
                  *(geomean(results.series(side, IPI, metric)) for side in (DEFAULT, KVMSCHED)),
                  geomean(results.ratio(IPI, metric)), ratios=1)
    report.target(f"{IPI}: 99th percentile over the default's", TIMES,
                  geomean(results.ratio(IPI, "p99_us")), at_most=0.25)


def judge(results: Results, report: Report) -> None:
    sharing.tabulate_throughput(results, report, list(SHARED))
    _judge_efficiency(results, report)
    _judge_ipis(results, report)
    sharing.judge_neighbours(results, report, list(SHARED))

    table = report.table("with a mechanism off", f"over {DEFAULT}", f"over {KVMSCHED}")
    for side, cases in WITHOUT.items():
        for case in cases:
            what, metric = ("99th percentile", "p99_us") if case == IPI else ("throughput", "rate")
            table.row(f"{side}: {case}, {what}", TIMES,
                      *(geomean(results.ratio(case, metric, side, base))
                        for base in (DEFAULT, KVMSCHED)))


SCENARIO = Scenario(
    "spin", guests=max(LOADS), cases=ALONE | SHARED | {IPI: ipi_latency.measure}, judge=judge,
    prepare=functools.partial(contest.prepare, ["pbzip2"], False),
    sides=[Side(DEFAULT, ROUNDS, [*ALONE, *SHARED, IPI]), Side(KVMSCHED, ROUNDS, [*SHARED, IPI]),
           *(Side(name, ROUNDS_WITHOUT, cases) for name, cases in WITHOUT.items())])
