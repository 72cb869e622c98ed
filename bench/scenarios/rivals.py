# SPDX-License-Identifier: GPL-2.0-only
"""The synchronising programs under every peer, in one boot."""

import functools
from collections.abc import Iterable

from .. import contest, examples, peers, programs, sharing
from ..contest import SPINNING, SYNCHRONISING
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side
from ..report import PLAIN, TIMES, Report
from ..rig import Rig
from ..stats import UNKNOWN, Estimate, Series, geomean, mean, pool

ROUNDS = 1  # A second would take it past half an hour.
SIDES = (DEFAULT, KVMSCHED, *peers.PEERS)
ASIDE = ("short-slice", peers.NO_PAUSE_EXITS)  # Shown, but no target is set against them.
KEEPS_SHARES = 0.9  # A peer does if the worst neighbour gets so much of its share.
GOALS = {"spin": 2, "block": 1.3}


def _worst(ratios: Iterable[Series]) -> Estimate:
    return min((geomean(each) for each in ratios if each), key=lambda estimate: estimate.value,
               default=UNKNOWN)


def _judge_kind(kind: str, cases: list[str], others: list[str], results: Results,
                report: Report) -> None:
    """Against the best peer that keeps shares, or against the limit if the goal lies beyond it."""
    fair = [side for side in others if mean(pool(
        results.series(side, case, "neighbour") for case in cases)).value >= KEEPS_SHARES]
    gain = _worst(pool(results.ratio(case, "rate", base=side) for case in cases) for side in fair)
    part = geomean(pool(sharing.of_limit(results, KVMSCHED, case) for case in cases))
    report.table(f"programs that {kind}", "of the limit", "over the best of those").row(
        ", ".join(fair) or "no peer keeps shares", PLAIN, part, gain, ratios=1)
    if gain.value >= GOALS[kind]:
        report.target(f"those that {kind}: over the best peer that keeps shares", TIMES, gain,
                      at_least=GOALS[kind])
    else:
        report.target(f"those that {kind}: part of the limit", PLAIN, part, at_least=0.95)


def _judge(cases: list[str], results: Results, report: Report) -> None:
    def ratio(metric: str, side: str, base: str = DEFAULT) -> Series:
        return pool(results.ratio(case, metric, side, base) for case in cases)

    def share(metric: str, side: str) -> Series:
        return pool(results.series(side, case, metric) for case in cases)

    sides = [side for side in dict.fromkeys([*SIDES, *results.sides()]) if side in results.sides()]
    table = report.table("geometric mean", "its CPUs", "worst neighbour, of its share",
                         "over the default", "per CPU-second")
    each = report.table("over the default", *cases)
    for side in sides:
        ratios = [geomean(ratio(metric, side)) for metric in ("rate", "rate_per_cpu")
                  if side != DEFAULT]
        table.row(side, PLAIN, geomean(share("cpus", side)), geomean(share("neighbour", side)),
                  *ratios, ratios=len(ratios))
        if side != DEFAULT:
            each.figures(side, *(geomean(results.ratio(case, "rate", side)) for case in cases))
            report.bar(side, ratios[0])

    others = [side for side in sides if side != KVMSCHED]
    table = report.table("kvmsched over", "throughput", "per CPU-second")
    for side in others:
        table.row(side, TIMES, *(geomean(ratio(metric, KVMSCHED, side))
                                 for metric in ("rate", "rate_per_cpu")))
    for kind in GOALS:
        _judge_kind(kind, [case for case in cases
                           if case.startswith(SPINNING) == (kind == "spin")],
                    [side for side in others if side not in ASIDE], results, report)
    for case in cases:
        report.target(f"{case}: for each CPU-second, over the best scheduler or pinning", TIMES,
                      _worst(results.ratio(case, "rate_per_cpu", base=side)
                             for side in others if side not in ASIDE), at_least=0.97)


def _prepare(rig: Rig) -> None:
    peers.prepare(rig)
    contest.prepare(SYNCHRONISING, False, rig)


def _scenario(load: int) -> Scenario:
    cases = contest.cases(SYNCHRONISING, sharing.hosts([load]))
    alone = contest.cases(SYNCHRONISING, sharing.hosts([1]))
    return Scenario(f"peers-{load}x", [Boot(cases | alone, 8, [4], _prepare, scales=True)],
                    [*(Side(side, ROUNDS, list(cases)) for side in SIDES),
                     Side(DEFAULT, 1, list(alone))],
                    functools.partial(_judge, list(cases)), seconds=0.5, side=peers.side,
                    takes_peers=True, layers=[programs.layer, examples.layer])


AT_2X, AT_4X = _scenario(2), _scenario(4)
