# SPDX-License-Identifier: GPL-2.0-only
"""The synchronising programs under every peer, in one boot."""

import functools

from .. import contest, examples, peers, programs, sharing
from ..contest import SYNCHRONISING
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side
from ..report import PLAIN, TIMES, Report
from ..rig import Rig
from ..stats import Series, geomean, pool

ROUNDS = 1  # A second would take it past half an hour.
SIDES = (DEFAULT, KVMSCHED, *peers.PEERS)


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

    over = {side: functools.partial(ratio, side=KVMSCHED, base=side) for side in sides
            if side not in (KVMSCHED, *peers.PINNINGS)}
    table = report.table("kvmsched over", "throughput", "per CPU-second")
    for name in ("the best pinning", *over):
        rate, per_cpu = (
            geomean(over[name](metric) if name in over else
                    pool(peers.over_best_pinning(results, case, metric) for case in cases))
            for metric in ("rate", "rate_per_cpu"))
        table.row(name, TIMES, rate, per_cpu)
        report.target(f"throughput over {name}", TIMES, rate, at_least=1)


def _prepare(rig: Rig) -> None:
    peers.prepare(rig)
    contest.prepare(SYNCHRONISING, False, rig)


def _scenario(load: int) -> Scenario:
    cases = contest.cases(SYNCHRONISING, sharing.hosts([load]))
    return Scenario(f"peers-{load}x", [Boot(cases, 8, [4], _prepare, scales=True)],
                    [Side(side, ROUNDS, list(cases)) for side in SIDES],
                    functools.partial(_judge, list(cases)), seconds=0.5, side=peers.side,
                    takes_peers=True, layers=[programs.layer, examples.layer])


AT_2X, AT_4X = _scenario(2), _scenario(4)
