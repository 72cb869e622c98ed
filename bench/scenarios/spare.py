# SPDX-License-Identifier: GPL-2.0-only
"""Busy spare VMs fill an everyday host: what do the others lose, and what do the spare ones get?

Under the default, they are in cgroups with cpu.idle, which is the least that it can give them.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from hunt.model import Topology
from lab.process import TinyVm

from ..everyday import Everyday, among_the_vms
from ..experiment import DEFAULT, KVMSCHED, Case, Results, Scenario, both_sides
from ..report import PLAIN, TIMES, Report
from ..rig import Metrics, Rig
from ..scheduler import await_probes, kvmsched
from ..servers import NGINX
from ..stats import geomean, mean

ROUNDS = 3
LOAD = 0.3  # A fuller host has hardly a core on which both threads are idle.
HOST = Everyday(Topology(16, threads=2, caches=2), (2, 2), {1: NGINX})
NR_SPARE = 2
CONFIG = "/tmp/spare.conf"
FIGURES = {"requests": ("nginx.p50_us", "nginx.p99_us"), "compute": ("rate",), "block": ("rate",)}


def _groups(rig: Rig) -> list[str]:
    return [rig.host.path_of(f"machine/spare{n}") for n in range(NR_SPARE)]


@contextmanager
def _side(rig: Rig, name: str) -> Iterator[None]:
    for n in range(NR_SPARE):
        rig.host.cgroup(f"machine/spare{n}", cpu_idle=int(name == DEFAULT))
    if name == DEFAULT:
        yield
        return
    rig.host.write(CONFIG, "[cgroup */machine/spare*]\nclass = spare\n")
    with kvmsched(rig.host, "--config", CONFIG):
        await_probes(rig.host)
        yield


def _with_and_without(case: Case, rig: Rig) -> Metrics:
    """Both have the same bursts and the same requests."""
    width, luck = rig.cpus // NR_SPARE, rig.rng.getstate()
    alone = case(rig)
    vms = [TinyVm(rig.host, group, f"--vcpus {width} 0-{width - 1}=busy-user")
           for group in _groups(rig)]
    rig.host.clock.sleep(1.2)  # The daemon looks for new VMs once a second.
    rig.rng.setstate(luck)
    beside = case(rig)
    for vm in vms:
        vm.kill()
    # As the others have whole cores while there are any, each of their CPUs takes two.
    used = rig.cpus * alone["busy"]
    return {f"{key} ratio": beside[key] / alone[key] for key in alone if alone[key]} | alone | {
        "gained": rig.cpus * beside["busy"] - used, "free": max(0, rig.cpus - 2 * used)}


def judge(results: Results, report: Report) -> None:
    table = report.table("with spare VMs over without", DEFAULT, KVMSCHED)
    for case, metric in ((case, metric) for case in FIGURES for metric in FIGURES[case]):
        theirs, ours = (geomean(results.series(side, case, f"{metric} ratio"))
                        for side in (DEFAULT, KVMSCHED))
        table.row(f"{case}: {metric}", TIMES, theirs, ours)
        if metric == "rate":
            report.target(f"{case} keeps of its throughput", TIMES, ours, at_least=0.97)
        elif metric.endswith("p99_us"):
            report.target("nginx's 99th percentile grows by", TIMES, ours, at_most=1.03)
    table = report.table("CPUs", *(f"{side}: {title}" for side in (DEFAULT, KVMSCHED)
                                   for title in ("more in use", "on free cores")))
    for case in FIGURES:
        table.row(case, PLAIN, *(mean(results.series(side, case, metric))
                                 for side in (DEFAULT, KVMSCHED) for metric in ("gained", "free")))


BOOT = HOST.boot({name: functools.partial(_with_and_without, functools.partial(
    HOST.requests, LOAD) if name == "requests" else functools.partial(HOST.workload, name, LOAD))
    for name in FIGURES})
SCENARIO = Scenario("spare", [BOOT], both_sides(ROUNDS, BOOT), judge, 0.5, net=True, side=_side,
                    adapt=among_the_vms, layers=[NGINX.layer])
