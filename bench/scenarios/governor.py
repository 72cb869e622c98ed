# SPDX-License-Identifier: GPL-2.0-only
"""A guest that gives up vCPUs when it sees steal: does it do well, or does it shrink away?

bench/workloads/governor.c is a STAND-IN for Linux's steal governor. A case is called
WORKLOAD-HOST, and the host is saturated with busy VMs or is an everyday one.
"""

import functools
import signal
from contextlib import AbstractContextManager

from hunt.model import Topology

from .. import sharing
from ..everyday import Everyday, among_the_vms
from ..experiment import DEFAULT, KVMSCHED, Case, Results, Scenario, Side, host_side
from ..report import PERCENT, PLAIN, TIMES, Report
from ..rig import Metrics, Rig, finish
from ..stats import geomean, mean, quotient

ROUNDS = 1
VCPUS = 6
HOST = Everyday(Topology(8, threads=2), [VCPUS], {})
SATURATED_LOAD, EVERYDAY_LOAD = 2, 0.9
WORKLOADS = ("block", "spin", "compute")
GOVERNED = "+governor"
SIDES = (DEFAULT, DEFAULT + GOVERNED, KVMSCHED, KVMSCHED + GOVERNED)
INTERVAL_S = 0.1  # The least that Linux allows. With its usual 1 s, no sample would see it settle.
GROUP = "/sys/fs/cgroup/governed"


def _prepare(rig: Rig) -> None:
    HOST.prepare(rig)
    rig.warmup_s = VCPUS * INTERVAL_S  # Enough to give up all vCPUs but one.
    rig.notes["steal_governor"] = {"stand_in": True, "interval_s": INTERVAL_S}
    # Every later command is a child of the agent, and so begins in that cgroup.
    rig.guests[0].run(f"mkdir {GROUP} && echo $PPID >{GROUP}/cgroup.procs")


def _side(rig: Rig, name: str) -> AbstractContextManager[None]:
    return host_side(rig, name.removesuffix(GOVERNED))


def _governed(case: Case, rig: Rig) -> Metrics:
    """The stand-in is a real-time task, so that the workload cannot hold up its decisions."""
    if not rig.side.endswith(GOVERNED):
        return case(rig)
    governor = rig.guests[0].start(f"exec chrt --fifo 1 governor {GROUP} --interval {INTERVAL_S} "
                                   f"--warmup {rig.lead_s:g} --seconds {rig.seconds}")
    metrics = case(rig)
    governor.signal(signal.SIGTERM)
    return metrics | finish(governor)


def _saturated(workload: str, rig: Rig) -> Metrics:
    neighbours = sharing.at_load(SATURATED_LOAD)
    rig.populate(neighbours(rig))  # Making them takes a while, which the governor's warm-up lacks.
    metrics = _governed(functools.partial(sharing.measure, workload, neighbours), rig)
    rig.populate([])
    return metrics


def _everyday(workload: str, rig: Rig) -> Metrics:
    return HOST.beside(EVERYDAY_LOAD, rig, functools.partial(
        _governed, functools.partial(sharing.measure, workload, sharing.fixed([]))))


def judge(results: Results, report: Report) -> None:
    table = report.table(f"{GOVERNED} is a STAND-IN", "throughput", "its CPUs", "fair share",
                         "vCPUs kept", "at the end", "steal", "the other VMs' CPUs")
    for case, side in ((case, side) for case in CASES for side in SIDES):
        table.figures(f"{case}, {side}", *(mean(results.series(side, case, metric)) for metric in (
            "rate", "cpus", "share", "vcpus", "last_vcpus", "steal", "others.cpus")))
    ours = KVMSCHED + GOVERNED
    table = report.table("throughput with the governor over without", DEFAULT, KVMSCHED)
    for case in CASES:
        table.row(case, TIMES, *(geomean(results.ratio(case, "rate", side + GOVERNED, side))
                                 for side in (DEFAULT, KVMSCHED)))
        vcpus, cpus, share = (results.series(ours, case, each)
                              for each in ("vcpus", "cpus", "share"))
        report.target(f"{case}: a governed guest's throughput over the default's", TIMES,
                      geomean(sharing.over_default(results, case, ours, DEFAULT + GOVERNED)),
                      at_least=0.98)
        report.target(f"{case}: the vCPUs that it keeps, over its fair share", PLAIN,
                      mean(quotient(vcpus, share)), at_least=1)
        report.target(f"{case}: its part of its fair share", PERCENT, mean(quotient(cpus, share)),
                      at_least=0.97)


CASES: dict[str, Case] = {
    f"{workload}-{host}": functools.partial(measure, workload) for workload in WORKLOADS
    for host, measure in (("saturated", _saturated), ("everyday", _everyday))}
SCENARIO = Scenario("governor", [HOST.boot(CASES)._replace(prepare=_prepare)],
                    [Side(side, ROUNDS, list(CASES)) for side in SIDES], judge, side=_side,
                    adapt=among_the_vms)
