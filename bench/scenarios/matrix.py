# SPDX-License-Identifier: GPL-2.0-only
"""Debian's programs at each overcommit, beside neighbours that compute or that run the same."""

import functools

from .. import contest, programs, sharing
from ..contest import SYNCHRONISING
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..programs import PROGRAMS
from ..report import PLAIN, TIMES, Report
from ..rig import Rig
from ..stats import geomean, pool

ROUNDS = 3
NAMES = (*SYNCHRONISING, "iperf3", "redis", "barrier", "shootdown")
# Emulation makes an IPI so dear that the shootdown loop says nothing about hardware.
JUDGED = [name for name in NAMES if name != "shootdown"]
GAINS = {2: 1.4, 4: 2.0}


def _label(name: str) -> str:
    original = PROGRAMS[name].stands_in_for
    return f"{name} (stand-in for {original})" if original else name


def _tabulate(loads: list[int], results: Results, report: Report) -> None:
    columns = [f"{load}x" for load in loads]
    sharing.tabulate_by_load(results, report, {**{_label(name): [name] for name in NAMES},
                                               "the first five": SYNCHRONISING}, loads)
    report.table("99th percentile over the default's", *columns).row(
        "redis", TIMES, *(geomean(results.ratio(f"redis-{load}", "p99_ms")) for load in columns))
    sharing.tabulate_shares(results, report, {
        f"{name}-{load}, {PROGRAMS[name].unit}": f"{name}-{load}"
        for name in NAMES for load in columns})
    for name in NAMES:
        for load in columns:
            report.bar(f"{_label(name)} at {load}",
                       geomean(results.ratio(f"{name}-{load}", "rate")))


def _judge_gain(results: Results, report: Report, load: int) -> None:
    claim = f"synchronising programs at {load}x, geometric mean"
    default, ours = (geomean(pool(sharing.efficiency(results, side, name, load)
                                  for name in SYNCHRONISING)) for side in (DEFAULT, KVMSCHED))
    report.table(f"efficiency at {load}x", DEFAULT, KVMSCHED).row(claim, PLAIN, default, ours)
    if 1 / GAINS[load] < default.value < 0.95:  # The limit of 1 leaves no room for the gain.
        report.target(f"{claim}: efficiency", PLAIN, ours, at_least=0.95)
    else:
        sharing.judge_gain(report, claim, GAINS[load],
                           functools.partial(sharing.pooled, results, SYNCHRONISING, load))


def _judge(loads: list[int], results: Results, report: Report) -> None:
    _tabulate(loads, results, report)
    for load in GAINS:
        _judge_gain(results, report, load)
    for load in loads:
        report.target(f"all but shootdown at {load}x, pooled: throughput over the default's", TIMES,
                      geomean(sharing.pooled(results, JUDGED, load)), at_least=0.97)
    for name in JUDGED:
        report.target(f"{name}, its overcommits pooled: throughput over the default's", TIMES,
                      geomean(pool(results.ratio(f"{name}-{load}x", "rate") for load in loads)),
                      at_least=0.97)


def _prepare(like: bool, rig: Rig) -> None:
    rig.notes["programs"] = programs.versions()
    contest.prepare(NAMES, like, rig)


def _scenario(name: str, like: bool, loads: list[int]) -> Scenario:
    # Efficiency is measured against the compute loop, and beside neighbours that run that.
    cases = contest.cases(NAMES, loads, like) | (
        {} if like else sharing.cases(["compute"], [1, *GAINS]))
    return Scenario(name, guests=max(loads), net=True, cases=cases, layers=[programs.layer],
                    prepare=functools.partial(_prepare, like),
                    judge=functools.partial(_judge, loads),
                    sides=[Side(side, ROUNDS, list(cases)) for side in (DEFAULT, KVMSCHED)])


UNLIKE = _scenario("matrix", False, [1, 2, 3, 4])
LIKE = _scenario("matrix-like", True, [2, 3, 4])
