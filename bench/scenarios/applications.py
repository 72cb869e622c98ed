# SPDX-License-Identifier: GPL-2.0-only
"""Programs that the scheduler was not tuned to, on everyday hosts: does any of them lose?

A case is called PROGRAM-LOAD, by the neighbours' load.
"""

import dataclasses
import functools
from collections.abc import Sequence

from hunt.model import Topology
from lab import GuestSpec, Host

from .. import applications, sharing
from ..applications import APPLICATIONS, GUEST_MIB
from ..everyday import Everyday, among_the_vms
from ..experiment import DEFAULT, KVMSCHED, Case, Results, Scenario, Side
from ..report import PERCENT, PLAIN, WHOLE, Report
from ..sharing import ALONE
from ..stats import mean

LOADS = {ALONE: 0.0, "0.9": 0.9, "1.3": 1.3}
SIDES = (DEFAULT, KVMSCHED)


def _adapt(host: Host, spec: GuestSpec) -> GuestSpec:
    return dataclasses.replace(among_the_vms(host, spec), memory_mib=spec.memory_mib + GUEST_MIB)


def _judge(cases: Sequence[str], results: Results, report: Report) -> None:
    sharing.tabulate(results, report, cases)
    table = report.table("the sample", *(title for side in SIDES for title in (
        f"{side}: units of work", "the other VMs' CPUs", "their steal", "lost to moves")))
    for case in cases:
        table.styled(case, *((style, mean(results.series(side, case, metric))) for side in SIDES
                             for style, metric in ((WHOLE, "units"), (PLAIN, "others.cpus"),
                                                   (PERCENT, "others.steal"), (PERCENT, "moves"))))
    sharing.judge_programs(results, report, cases)


def _scenario(name: str, host: Everyday, seconds: float, rounds: int) -> Scenario:
    """A program alone gets all the rounds too, as its rate wavers by a twentieth even then."""
    cases: dict[str, Case] = {
        f"{each.name}-{label}": functools.partial(applications.measure, each, host, load)
        for each in APPLICATIONS for label, load in LOADS.items()}
    boot = host.boot(cases)._replace(more_mib=GUEST_MIB)
    return Scenario(f"applications-{name}", [boot],
                    [Side(side, rounds, list(cases)) for side in SIDES],
                    functools.partial(_judge, list(cases)), seconds, adapt=_adapt,
                    layers=applications.LAYERS)


SCENARIOS = (_scenario("small", Everyday(Topology(8, threads=2), [4], {}), 0.4, 3),
             _scenario("large", Everyday(Topology(32, threads=2, caches=4), [4], {}), 0.3, 1))
