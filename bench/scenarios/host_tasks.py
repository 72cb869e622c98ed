# SPDX-License-Identifier: GPL-2.0-only
"""Ordinary programs on the host itself, alone and beside busy VMs. Do they lose anything?"""

import functools
import signal
import time
from pathlib import Path

from lab.process import TinyVm

from .. import contest, programs, sharing
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side
from ..programs import COMPILE_DIR, PROGRAMS
from ..report import TIMES, Report
from ..rig import FOREVER, WARMUP_S, Metrics, Rig, output_of
from ..stats import geomean, pool

ROUNDS = 4
NAMES = ("pipe", "hackbench", "compile")
LOADS = (1, 2, 3, 4)
GROUP = "tasks"
SOURCES = Path(__file__).parent.parent / "workloads"


def _run(name: str, load: int, rig: Rig) -> Metrics:
    group = rig.host.cgroup(GROUP)
    rig.keep_small_busy(load - 1)
    # A cgroup that came from idling would begin with credit.
    warm_up = rig.host.start_in(group, f"compute --threads {rig.cpus} {FOREVER}")
    time.sleep(WARMUP_S if load > 1 else 0)
    run = contest.sized(rig, name, load)
    job = rig.host.start_in(group, PROGRAMS[name].command(run))
    warm_up.signal(signal.SIGKILL)
    used = rig.meter([group, *(vm.group for vm in rig.small_vms[:load - 1])])
    output = output_of(job)
    return sharing.with_shares(PROGRAMS[name].read(run, output), used(), rig.cpus)


def _prepare(rig: Rig) -> None:
    rig.notes["programs"] = programs.versions()
    rig.host.run(f"mkdir -p {COMPILE_DIR}")
    for name in ("program.h", "place.c"):
        rig.host.write(f"{COMPILE_DIR}/{name}", (SOURCES / name).read_text())
    rig.host.write(f"{COMPILE_DIR}/Makefile", "%.o:\n\tgcc -c place.c -o /dev/null\n")
    # A stopped VM is not found, and this one has kvmsched attach its probes all the same.
    TinyVm(rig.host, rig.host.cgroup("halted"), "--vcpus 1")
    rig.add_small_vms(max(LOADS) - 1)
    for name in NAMES:
        contest.calibrate(rig, name, lambda: _run(name, 1, rig)["rate"])


def judge(results: Results, report: Report) -> None:
    sharing.tabulate_by_load(results, report, {name: [name] for name in NAMES}, LOADS)
    sharing.tabulate_shares(results, report, {
        f"{case}, {PROGRAMS[case.partition('-')[0]].unit}": case for case in CASES})
    pools = {f"all at {load}x": [f"{name}-{load}x" for name in NAMES] for load in LOADS} | {
        f"{name}, its overcommits": [f"{name}-{load}x" for load in LOADS] for name in NAMES}
    for title, cases in pools.items():
        report.target(f"{title} pooled: throughput over the default's", TIMES,
                      geomean(pool(results.ratio(case, "rate") for case in cases)), at_least=0.97)


CASES = {f"{name}-{load}x": functools.partial(_run, name, load) for name in NAMES for load in LOADS}
SCENARIO = Scenario("host-tasks", guests=0, cases={**CASES}, judge=judge, prepare=_prepare,
                    layers=[programs.layer],
                    sides=[Side(name, ROUNDS, list(CASES)) for name in (DEFAULT, KVMSCHED)])
