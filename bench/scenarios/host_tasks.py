# SPDX-License-Identifier: GPL-2.0-only
"""Ordinary programs on the host itself, alone and beside busy VMs. Do they lose anything?"""

import functools
import signal
from pathlib import Path

from .. import contest, programs, sharing
from ..experiment import Boot, Results, Scenario, both_sides
from ..mixes import Vm
from ..programs import COMPILE_DIR, PROGRAMS
from ..report import TIMES, Report
from ..rig import FOREVER, WARMUP_S, Metrics, Rig, output_of
from ..stats import geomean

ROUNDS = 2
NAMES = ("pipe", "hackbench", "compile")
LOADS = (1, 2, 4)
GROUP = "tasks"
SOURCES = Path(__file__).parent.parent / "workloads"


def _run(name: str, load: int, rig: Rig) -> Metrics:
    group = rig.host.cgroup(GROUP)
    mix = sharing.at_load(load)(rig)
    rig.populate(mix)
    # A cgroup that came from idling would begin with credit.
    warm_up = rig.host.start_in(group, f"compute --threads {rig.cpus} {FOREVER}")
    rig.host.run(f"{rig.shuffle_command(0)} && sleep {WARMUP_S}")
    run = contest.sized(rig, name, load)
    job = rig.host.start_in(group, PROGRAMS[name].command(run))
    warm_up.signal(signal.SIGKILL)
    used = rig.meter([group, *(each.process.group for each in rig.neighbours)])
    output = output_of(job)
    return sharing.with_shares(PROGRAMS[name].read(run, output), rig, [Vm(rig.cpus), *mix],
                               used())


def _prepare(rig: Rig) -> None:
    rig.notes["programs"] = programs.versions()
    rig.host.run(f"mkdir -p {COMPILE_DIR}")
    for name in ("program.h", "place.c"):
        rig.host.write(f"{COMPILE_DIR}/{name}", (SOURCES / name).read_text())
    rig.host.write(f"{COMPILE_DIR}/Makefile", "%.o:\n\tgcc -c place.c -o /dev/null\n")
    for name in NAMES:
        contest.calibrate(rig, name, lambda: _run(name, 1, rig)["rate"])


def judge(results: Results, report: Report) -> None:
    sharing.tabulate(results, report, BOOT.cases)
    for case in BOOT.cases:
        report.target(f"{case}: throughput for each CPU-second, over the default's", TIMES,
                      geomean(results.ratio(case, "rate_per_cpu")), at_least=0.97)


BOOT = Boot({f"{name}-{load}x": functools.partial(_run, name, load)
             for name in NAMES for load in LOADS}, 4, prepare=_prepare, scales=True)
SCENARIO = Scenario("host-tasks", [BOOT], both_sides(ROUNDS, BOOT), judge, seconds=0.5,
                    layers=[programs.layer])
