# SPDX-License-Identifier: GPL-2.0-only
"""How many customers a host carries with the settings of docs/settings.md, and with equal VMs.

The host has a database and a CI runner. Each customer adds a web server and a VPS, and every fourth
VPS burns all the CPU time that it gets. A case is called by its number of customers.
"""

import functools
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean

from hunt.generator import groups_for
from hunt.lab import deploy, kernel_set_to
from hunt.model import HostSpec, Tenant, Threads, Topology
from hunt.run import TenantRun

from ..everyday import PROXMOX
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side
from ..report import PERCENT, PLAIN, TIMES, Report
from ..rig import Metrics, Rig
from ..scheduler import await_probes, kvmsched
from ..stats import Series, mean, quotient

CPUS = 8
CUSTOMERS = (2, 3, 4, 6, 8, 10, 12, 16, 20, 24)
EQUAL = "equal"  # kvmsched without settings.
SIDES = (DEFAULT, EQUAL, KVMSCHED)
MOST_STEAL = 0.05
BASELINE = 0.1
CONFIG = "/tmp/kinds.conf"
# The VPSes have no credit, as if those that burn had done so for hours.
SETTINGS = f"""\
[cgroup */machine/db*]
reserve = all
[cgroup */machine/web*]
reserve = 10%
[cgroup */machine/ci*]
class = spare
[cgroup */machine/burner*]
baseline = {BASELINE:.0%}
credit = 0s
[cgroup */machine/vps*]
baseline = {BASELINE:.0%}
credit = 30m
"""
COLUMNS = {"db steal": PERCENT, "web steal": PERCENT, "web p99, ms": PLAIN,
           "vps steal": PERCENT, "burner CPUs": PLAIN, "ci CPUs": PLAIN}


def _bursts(vcpus: int, work_us: int, use: float) -> Threads:
    rest_us = round(work_us * (1 - use) / use)
    return Threads(vcpus, "bursts", (work_us // 2, 3 * work_us // 2),
                   (rest_us // 2, 3 * rest_us // 2), paced=True)


def host_with(customers: int, seed: int) -> HostSpec:
    vms = {"db": _bursts(2, 2000, 0.5), "ci": Threads(4, "computes")}
    for n in range(customers):
        vms[f"web{n}"] = _bursts(2, 1000, 0.1)
        vms |= {f"vps{n}": _bursts(1, 2000, 0.05)} if n % 4 else {
            f"burner{n}": Threads(1, "computes")}
    tenants = tuple(Tenant(name, "vm", f"machine/{name}", (each,)) for name, each in vms.items())
    return HostSpec(Topology(CPUS), groups_for(tenants), tenants, PROXMOX, warmup_s=1.5, seconds=2,
                    seed=seed)


@contextmanager
def _side(rig: Rig, name: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(kernel_set_to(rig.host, PROXMOX))
        if name != DEFAULT:
            rig.host.write(CONFIG, SETTINGS * (name == KVMSCHED))
            stack.enter_context(kvmsched(rig.host, "--config", CONFIG))
            await_probes(rig.host)
        yield


def _steal(vms: list[TenantRun]) -> float:
    """As a guest shows it: the part of all time for which a vCPU waits."""
    return sum(vm.steal for vm in vms) / sum(len(vm.threads) for vm in vms)


def _measure(customers: int, rig: Rig) -> Metrics:
    with deploy(rig.host, host_with(customers, rig.rng.getrandbits(31))) as deployment:
        run = deployment.run()
    db, web, vps, burners = ([vm for name, vm in run.items() if name.startswith(kind)]
                             for kind in ("db", "web", "vps", "burner"))
    return dict(zip(COLUMNS, (
        _steal(db), _steal(web), fmean(vm.wakeup_ms[99] for vm in web),
        _steal(vps), min(vm.cpus for vm in burners), run["ci"].cpus)))


def _carried(results: Results, side: str) -> int:
    """Up to the first size at which somebody has less than was sold."""
    def is_served(customers: int) -> bool:
        db, web, vps, burner = (mean(results.series(side, str(customers), metric)).value for metric
                                in ("db steal", "web steal", "vps steal", "burner CPUs"))
        return max(db, web, vps) <= MOST_STEAL and burner >= 0.95 * BASELINE

    return max(itertools.takewhile(is_served, CUSTOMERS), default=0)


def judge(results: Results, report: Report) -> None:
    table = report.table("customers", *COLUMNS)
    for side, customers in itertools.product(SIDES, CUSTOMERS):
        table.styled(f"{customers}, {side}", *(
            (style, mean(results.series(side, str(customers), metric)))
            for metric, style in COLUMNS.items()))
    vms = {side: {0: 2.0 + 2 * carried} if (carried := _carried(results, side)) else Series()
           for side in SIDES}
    report.table("", *SIDES).figures("VMs carried", *map(mean, vms.values()))
    report.target("VMs carried over those without settings", TIMES,
                  mean(quotient(vms[KVMSCHED], vms[EQUAL])), at_least=1)


BOOT = Boot({str(each): functools.partial(_measure, each) for each in CUSTOMERS}, CPUS)
SCENARIO = Scenario("kinds", [BOOT], [Side(side, 1, list(BOOT.cases)) for side in SIDES], judge,
                    side=_side)
