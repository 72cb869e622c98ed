# SPDX-License-Identifier: GPL-2.0-only
"""Mixed hosts: what does a guest lose to neighbours of every width, some of them half idle?"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from lab import GuestSpec, Host, Lockstep

from .. import mixes, sharing
from ..experiment import KVMSCHED, Boot, Results, Scenario, Side, both_sides
from ..report import PLAIN, Report
from ..sharing import ALONE, at_load, fixed
from ..stats import geomean, mean

CPUS, VCPUS = 16, 8
BARRIERS = ("spin", "block")
DEPENDENT = (*BARRIERS, "shootdown", "mutex", "ring")
LIKE_GUESTS = (VCPUS, 8, 6, 4, 4, 2)
HALF_IDLE = ("half-idle", "drawn-3x")
HOSTS = {ALONE: fixed([]), **{name: fixed(mix) for name, mix in mixes.LISTED.items()},
         "drawn-2x": at_load(2), "drawn-3x": at_load(3, idle_part=0.6), "drawn-4x": at_load(4)}
# A mechanism is switched off for the cases that it could bear on.
WITHOUT = {f"no-{mechanism}": ["spin-odd", "spin-half-idle", "block-odd", "block-half-idle"]
           for mechanism in ("cosched", "scatter", "boost", "ipi", "io")}


def _judge(cases: Sequence[str], results: Results, report: Report) -> None:
    shared = [case for case in cases if not case.endswith(ALONE)]
    sharing.tabulate(results, report, cases)
    sharing.tabulate_without(results, report, WITHOUT)
    for case in shared:
        report.bar(case, geomean(results.ratio(case, "rate")))
        least = 0.9 if case.endswith(HALF_IDLE) else 0.95
        report.target(f"{case}: part of the limit", PLAIN,
                      mean(sharing.of_limit(results, KVMSCHED, case)), at_least=least)
        if unprobed := sharing.of_limit(results, "no-ipi", case):
            report.target(f"{case}: the same without the IPI probes", PLAIN, mean(unprobed),
                          at_least=least)
    sharing.judge_no_loss(results, report, (case for case in cases if case not in shared), 0.99)
    sharing.judge_neighbours(results, report, shared)
    sharing.judge_moves(results, report, shared)


def _boot(workloads: Iterable[str], hosts: Iterable[str] = HOSTS, prefix: str = "",
          lockstep: Lockstep = Lockstep()) -> Boot:
    return Boot(sharing.cases(workloads, {name: HOSTS[name] for name in hosts}, prefix=prefix),
                CPUS, [VCPUS], lockstep=lockstep)


def _scenario(name: str, rounds: int, *boots: Boot, more: Sequence[Side] = ()) -> Scenario:
    cases = [case for boot in boots for case in boot.cases]
    return Scenario(name, boots, [*both_sides(rounds, *boots), *more],
                    functools.partial(_judge, cases))


def _sized(cpus: int, vcpus: int, caches: int) -> Boot:
    return Boot(sharing.cases(BARRIERS, sharing.hosts((1, 2)), prefix=f"{cpus}cpus."), cpus,
                [vcpus], caches=caches)


def _costing(factor: float) -> Boot:
    return _boot(BARRIERS, (ALONE, "even"), f"costs{factor:g}.",
                 Lockstep(exit_ns=round(factor * Lockstep.exit_ns), move_factor=factor))


def _moving(factor: float) -> Boot:
    """On several caches, where moves differ in price. Exits cost as usual."""
    return _boot(BARRIERS, (ALONE, "half-idle"), f"moves{factor:g}.",
                 Lockstep(move_factor=factor))._replace(caches=2)


def _without_pause_exits(host: Host, spec: GuestSpec) -> GuestSpec:
    return dataclasses.replace(spec, pause_exits=False)


LIKE = Boot({f"{workload}-{host}":
             functools.partial(sharing.measure, workload, fixed([]), nr_guests=count)
             for workload in DEPENDENT for host, count in ((ALONE, 1), ("like", len(LIKE_GUESTS)))},
            CPUS, LIKE_GUESTS)
SCENARIOS = (
    _scenario("mixed", 3, _boot(BARRIERS),
              more=[Side(name, 1, cases) for name, cases in WITHOUT.items()]),
    _scenario("mixed-loads", 2, _boot(("shootdown", "mutex", "ring", "compute", "bursts"))),
    _scenario("mixed-like", 2, LIKE),
    dataclasses.replace(
        _scenario("no-pause-exits", 2, _boot(BARRIERS, (ALONE, "odd", "half-idle"))),
        adapt=_without_pause_exits),
    # On 96 CPUs the guest is wider than a cache.
    _scenario("mixed-sizes", 2, _sized(8, 4, 1), _sized(40, 8, 2), _sized(96, 24, 6)),
    _scenario("costs", 3, _costing(0.2), _costing(5), *map(_moving, (0, 1, 5))),
    _scenario("quick", 1, _boot((*BARRIERS, "ring"), (ALONE, "even", "odd", "half-idle"))))
