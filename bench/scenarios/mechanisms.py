# SPDX-License-Identifier: GPL-2.0-only
"""What are scatter, boost and ipi worth where the plan cannot run a guest whole?

A case is called WORKLOAD-HOST. On the host "unpacked", each VM takes more than half of the CPUs,
so that one of them is always folded. On "stacked", all vCPUs are pinned in pairs. On "capped", the
guest also has a quota of one CPU.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from .. import sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side
from ..mixes import Vm
from ..report import TIMES, Report
from ..rig import Metrics, Rig
from ..stats import geomean, pool

ROUNDS = 2
CPUS, VCPUS = 6, 4
PERIOD_US = 100000
WORKLOADS = {"pause": "pause", "membarrier": "shootdown membarrier", "shootdown": "shootdown",
             "block": "block"}
MECHANISMS = ("scatter", "boost", "ipi")


@contextmanager
def _on(host: str, rig: Rig) -> Iterator[None]:
    guest = rig.guests[0]
    if host == "capped":
        rig.host.write(f"{guest.cgroup}/cpu.max", f"{PERIOD_US} {PERIOD_US}")
    elif host == "stacked":
        rig.pinning = lambda position, _: position // 2 % rig.cpus
    yield
    rig.host.write(f"{guest.cgroup}/cpu.max", "max")
    rig.unpin()


def _measure(workload: str, host: str, rig: Rig) -> Metrics:
    with _on(host, rig):
        return sharing.measure(workload, sharing.fixed([Vm(VCPUS)] * 3), rig)


def judge(results: Results, report: Report) -> None:
    bases = {f"over {DEFAULT}": DEFAULT, **{f"{name} on over off": f"no-{name}"
                                            for name in MECHANISMS}}
    table = report.table("throughput for each CPU-second", *bases)
    for case in BOOT.cases:
        table.row(case, TIMES, *(geomean(results.ratio(case, "rate_per_cpu", base=base))
                                 for base in bases.values()))
    for name in ("boost", "ipi"):
        report.target(f"all cases, pooled: {name} on over off", TIMES, geomean(pool(
            results.ratio(case, "rate_per_cpu", base=f"no-{name}") for case in BOOT.cases)),
            at_least=1.2)


BOOT = Boot({f"{name}-{host}": functools.partial(_measure, workload, host)
             for name, workload in WORKLOADS.items()
             for host in ("unpacked", "stacked", "capped")}, CPUS, [VCPUS])
SCENARIO = Scenario("mechanisms", [BOOT], judge=judge, seconds=0.5, sides=[
    Side(name, ROUNDS, list(BOOT.cases))
    for name in (DEFAULT, KVMSCHED, *(f"no-{name}" for name in MECHANISMS))])
