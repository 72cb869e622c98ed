# SPDX-License-Identifier: GPL-2.0-only
"""The host's own pool of threads, as Ceph or ZFS has, beside busy VMs: is it served promptly, and
do gangs survive it?

A case is called WORKLOAD-RATE, by the pool's rate. In the cases pool-RATE, no VM is busy.
"""

import functools
import signal
from collections.abc import Callable

from .. import sharing
from ..everyday import PROXMOX, among_the_vms, set_kernel
from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side, both_sides
from ..report import TIMES, Report
from ..rig import STEP_US, Metrics, Rig, finish
from ..sharing import ALONE
from ..stats import geomean, mean

ROUNDS = 2
LOAD = 2  # Of the VMs.
GROUP = "system.slice/pool.service"
THREADS = 256
LONGEST_PART_US = 300
RATES = {"light": 200, "heavy": 1500}  # Jobs a second, for each CPU of the host.
BARRIERS = ("spin", "block")
SIDES = (DEFAULT, KVMSCHED)
PERCENTILES = {"median": "pool.p50_us", "99th percentile": "pool.p99_us"}


def _with_pool(rate: int, rig: Rig, measure: Callable[[], Metrics]) -> Metrics:
    job = rig.host.start_in(GROUP, (
        f"exec pool --threads {THREADS} --rate {rate * rig.cpus} --seed {rig.rng.getrandbits(31)} "
        f"--work {rig.work * LONGEST_PART_US // STEP_US} {sharing.window_options(rig)}"))
    metrics = measure()
    job.signal(signal.SIGTERM)
    return metrics | {f"pool.{name}": value for name, value in finish(job).items()}


def _beside_vms(workload: str, rate: int, rig: Rig) -> Metrics:
    neighbours = sharing.at_load(LOAD)
    rig.populate(neighbours(rig))  # Making them takes a while, which the pool's warm-up lacks.
    return _with_pool(rate, rig, functools.partial(sharing.measure, workload, neighbours, rig,
                                                   service=rig.host.path_of(GROUP)))


def _alone(rate: int, rig: Rig) -> Metrics:
    def measure() -> Metrics:
        (window,), _ = rig.watch(0, rig.seconds, service=rig.host.path_of(GROUP))
        return {"service.cpus": window.service}

    rig.populate([])
    return _with_pool(rate, rig, measure)


def _prepare(rig: Rig) -> None:
    set_kernel(PROXMOX, rig)
    rig.host.cgroup(GROUP)


def judge(results: Results, report: Report) -> None:
    table = report.table("the pool", *(title for side in SIDES for title in (
        f"{side}: median, us", "p99", "jobs a second", "its CPUs", "the busy VMs' CPUs")))
    for case in (*QUIET, *SHARED):
        table.figures(case, *(estimate for side in SIDES for estimate in (
            *(geomean(results.series(side, case, metric)) for metric in PERCENTILES.values()),
            *(mean(results.series(side, case, metric))
              for metric in ("pool.rate", "service.cpus", "others.cpus")))))
        for name, metric in PERCENTILES.items():
            report.target(f"{case}: the pool's {name} over the default's", TIMES,
                          geomean(results.ratio(case, metric)), at_most=1)
    sharing.tabulate(results, report, [*WITHOUT, *SHARED])
    sharing.judge_no_loss(results, report, SHARED, 0.98)


QUIET = {f"pool-{name}": functools.partial(_alone, rate) for name, rate in RATES.items()}
WITHOUT = sharing.cases(BARRIERS, {ALONE: sharing.fixed([]), "none": sharing.at_load(LOAD)})
SHARED = {f"{workload}-{name}": functools.partial(_beside_vms, workload, rate)
          for workload in BARRIERS for name, rate in RATES.items()}
BOOT = Boot(WITHOUT | SHARED, 8, [4], _prepare, scales=True)
SCENARIO = Scenario("pool", [BOOT._replace(cases=QUIET | WITHOUT | SHARED)],
                    [*both_sides(ROUNDS, BOOT), *(Side(side, 1, list(QUIET)) for side in SIDES)],
                    judge, seconds=0.5, adapt=among_the_vms)
