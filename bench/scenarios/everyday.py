# SPDX-License-Identifier: GPL-2.0-only
"""Hosts like operators': how do light services, barriers and all other VMs fare as the load rises?

A case is called requests-LOAD or WORKLOAD-LOAD, by the neighbours' load.
"""

import functools

from hunt.generator import HALT_POLL_US
from hunt.model import Kernel, Topology

from .. import sharing
from ..chart import Panel, Point
from ..everyday import PROXMOX, TOP_LOAD, Everyday, among_the_vms
from ..experiment import DEFAULT, KVMSCHED, Case, Results, Scenario, Side, both_sides
from ..report import PERCENT, PLAIN, TIMES, WHOLE, Report
from ..servers import NGINX, POSTGRES, RATE, Server
from ..sharing import ALONE
from ..stats import Series, geomean, mean

ROUNDS = 1  # A second would take it past half an hour.
SECONDS = 0.5
LOADS = (0.3, 0.6, 0.9, 1.2, TOP_LOAD)
GUESTS = (8, 4, 4)
SERVERS = {1: NGINX, 2: POSTGRES}
BARRIERS = ("spin", "block")
SIDES = (DEFAULT, KVMSCHED)
BACKLOG = 4  # A server has fallen behind if so many requests come while the median one waits.
QUIET, FLOOR = f"requests-{ALONE}", "requests-floor"
OTHERS = {"CPUs": ("cpus", PLAIN), "steal": ("steal", PERCENT),
          "wake-up p99 of the median VM, ms": ("median_p99_ms", PLAIN),
          "of the worst VM": ("worst_p99_ms", PLAIN),
          "longest wait, ms": ("longest_wait_ms", WHOLE)}


def slowdown(results: Results, side: str, case: str, server: Server) -> Series:
    """Over the default's quiet host on both sides, so that a slower quiet host is no help."""
    metric = f"{server.name}.p99_us"
    quiet = geomean(results.series(DEFAULT, QUIET, metric)).value
    return {key: p99 / quiet for key, p99 in results.series(side, case, metric).items()}


def _falls_behind(results: Results, side: str, case: str, server: Server) -> bool:
    """Its slowdown then grows with the length of the sample, and so is left off the chart."""
    return geomean(results.series(side, case, f"{server.name}.p50_us")).value > BACKLOG * 1e6 / RATE


def _judge_server(server: Server, has_smt: bool, results: Results, report: Report) -> None:
    floor = geomean(slowdown(results, DEFAULT, FLOOR, server)).value if has_smt else 1
    cases = {0.0: QUIET, **{load: f"requests-{load:g}" for load in LOADS}}
    slowdowns = report.table(f"{server.name}: slowdown", *SIDES)
    times = report.table(server.name, *(
        title for side in SIDES for title in (f"{side}: median, us", "p99", "requests", "CPUs")))
    for case in (FLOOR, *cases.values()):
        slowdowns.row(case, PLAIN, *(geomean(slowdown(results, side, case, server))
                                     for side in SIDES))
        times.figures(case, *(geomean(results.series(side, case, f"{server.name}.{metric}"))
                              for side in SIDES
                              for metric in ("p50_us", "p99_us", "requests", "cpus")))
    for load in LOADS:
        ours = slowdown(results, KVMSCHED, cases[load], server)
        report.target(f"{server.name} at {load:g}: slowdown over its floor", TIMES,
                      geomean({key: each / floor for key, each in ours.items()}), at_most=1.1)
    report.panel(Panel(server.name, floor, {side: [
        Point(load, estimate.value, estimate.span(report.exact)) for load, case in cases.items()
        if (estimate := geomean(slowdown(results, side, case, server))).samples
        and (side == KVMSCHED or not _falls_behind(results, side, case, server))]
        for side in SIDES}))


def _judge_others(results: Results, report: Report) -> None:
    for name in ("requests", *BARRIERS):
        table = report.table(f"the other VMs, beside {name}", "host busy", *OTHERS)
        for case, side in ((f"{name}-{load:g}", side) for load in LOADS for side in SIDES):
            table.styled(f"{case}, {side}", (PERCENT, mean(results.series(side, case, "busy"))), *(
                (style, mean(results.series(side, case, f"others.{metric}")))
                for metric, style in OTHERS.values()))


def _judge(has_smt: bool, results: Results, report: Report) -> None:
    for server in SERVERS.values():
        _judge_server(server, has_smt, results, report)
    shared = [f"{name}-{load:g}" for name in BARRIERS for load in LOADS]
    sharing.tabulate(results, report, [*(f"{name}-{ALONE}" for name in BARRIERS), *shared])
    sharing.judge_no_loss(results, report, shared, 0.98)
    sharing.judge_moves(results, report, [*(f"requests-{load:g}" for load in LOADS), *shared])
    _judge_others(results, report)


def _scenario(name: str, machine: Topology, kernel: Kernel = PROXMOX) -> Scenario:
    host, has_smt = Everyday(machine, GUESTS, SERVERS, kernel), machine.threads > 1
    cases: dict[str, Case] = {}
    for label, load in {ALONE: 0.0, **{f"{load:g}": load for load in LOADS}}.items():
        cases[f"requests-{label}"] = functools.partial(host.requests, load)
        cases |= {f"{workload}-{label}": functools.partial(host.workload, workload, load)
                  for workload in BARRIERS}
    floor = {FLOOR: host.floor} if has_smt else {}
    return Scenario(
        f"everyday-{name}", [host.boot(cases | floor)],
        [*both_sides(ROUNDS, host.boot(cases)), *(Side(DEFAULT, 1, [case]) for case in floor)],
        functools.partial(_judge, has_smt), SECONDS, net=True, adapt=among_the_vms,
        layers=[server.layer for server in SERVERS.values()])


AMD = Topology(32, threads=2, caches=4)
MAIN = (_scenario("amd", AMD), _scenario("intel", Topology(32, threads=2)))
SCENARIOS = (*MAIN, _scenario("no-smt", Topology(16)),
             _scenario("polling", AMD, Kernel("vcpu", HALT_POLL_US)))
