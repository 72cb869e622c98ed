# SPDX-License-Identifier: GPL-2.0-only
"""Debian's programs on a mixed host, and among guests that all run the same."""

import functools
from collections.abc import Sequence

from .. import contest, programs, sharing
from ..contest import SYNCHRONISING
from ..experiment import KVMSCHED, Boot, Results, Scenario, both_sides
from ..report import PLAIN, TIMES, Report
from ..sharing import ALONE
from ..stats import geomean, mean, pool

ROUNDS = 2
LOADS = (2, 4)


def _judge(cases: Sequence[str], results: Results, report: Report) -> None:
    sharing.tabulate(results, report, cases)
    table = report.table("99th percentile over the default's", "redis")
    for case in cases:
        table.row(case, TIMES, geomean(results.ratio(case, "p99_ms")))
    for load in LOADS:
        parts = {case: sharing.of_limit(results, KVMSCHED, case)
                 for case in (f"{name}-{load}x" for name in SYNCHRONISING) if case in cases}
        for case, part in parts.items():
            report.target(f"{case}: part of the limit", PLAIN, mean(part), at_least=0.9)
        if parts:
            report.target(f"those at {load}x, geometric mean", PLAIN, geomean(pool(parts.values())),
                          at_least=0.95)
    sharing.judge_programs(results, report, cases)


def _scenario(name: str, boot: Boot) -> Scenario:
    return Scenario(name, [boot], both_sides(ROUNDS, boot),
                    functools.partial(_judge, list(boot.cases)), net=True,
                    layers=[programs.layer], seconds=0.5)


NAMES = (*SYNCHRONISING, "iperf3", "redis")
UNLIKE = _scenario("matrix", Boot(contest.cases(NAMES, sharing.hosts((1, *LOADS))), 8, [4],
                                  functools.partial(contest.prepare, NAMES, False), scales=True))
LIKE = _scenario("matrix-like", Boot(
    {f"{name}-{host}": functools.partial(contest.measure, name, sharing.fixed([]), nr_guests=count)
     for name in SYNCHRONISING for host, count in ((ALONE, 1), ("2x", 2))},
    4, [4, 4], functools.partial(contest.prepare, SYNCHRONISING, True), scales=True))
