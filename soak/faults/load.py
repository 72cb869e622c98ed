# SPDX-License-Identifier: GPL-2.0-only
"""Faults in which something else on the host wants the guests' CPUs or memory."""

import math
import re
import time

from lab.process import Process, TinyVm

from .. import checks
from ..site import Site
from .dose import Dose, output_of, storm

STRESSORS = ("affinity", "cpu-sched", "futex", "mutex", "nice", "prio-inv", "race-sched", "resched",
             "schedmix", "schedpolicy", "sem", "switch", "wait", "workload", "yield")
SPARE_KIB = 128 * 1024
HUGE_PAGE_KIB = 2048


def _figure(site: Site, file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:? +(\d+)", site.host.read(file), re.M)[0])


def realtime_hog(site: Site, dose: Dose) -> str:
    cpu = dose.rng.choice(site.cpus)
    hog = Process(site.host, site.groups["load"],
                  f"exec taskset -c {cpu} chrt -f 1 dash -c 'while :; do :; done'")
    time.sleep(dose.seconds)
    checks.progress_of(site, site.tiny)
    checks.require(not hog.job.done(), "the hog has ended by itself")
    hog.kill()
    return f"CPU {cpu} taken"


def realtime_vcpus(site: Site, dose: Dose) -> str:
    """One VM is real-time throughout, and the others' vCPUs go in and out of that class."""
    vm = TinyVm(site.host, site.groups["load"], "--vcpus 2 0=busy 1=nap:20000")
    site.host.run(" && ".join(f"chrt -f -p 1 {tid}" for tid in vm.tids), site.patience_s)
    tids = " ".join(str(tid) for other in site.tiny.values() for tid in other.tids)
    rounds = storm(site, dose, f"""
        pick {tids}
        chrt -r -p 1 $picked; nap 30; chrt -o -p 0 $picked; nap 100""")
    checks.progress_of(site, {**site.tiny, "real-time": vm})
    vm.kill()
    return f"{2 * rounds} changes of class"


def _stress(site: Site, dose: Dose, options: str) -> None:
    output_of(site, dose, site.host.start_in(
        site.groups["load"], f"exec stress-ng {options} --timeout {math.ceil(dose.seconds)} "
        f"--seed {dose.seed()} --temp-path /tmp"))


def fork_storm(site: Site, dose: Dose) -> str:
    before = _figure(site, "/proc/stat", "processes")
    _stress(site, dose, "--fork 4 --fork-max 8 --vfork 2 --pthread 1 --pthread-max 32")
    return f"{_figure(site, '/proc/stat', 'processes') - before} forks"


def stressors(site: Site, dose: Dose) -> str:
    """The larger the dose, the more of stress-ng's scheduler stressors run together."""
    chosen = dose.rng.sample(STRESSORS, min(len(STRESSORS), 4 + int(dose.seconds)))
    _stress(site, dose, " ".join(f"--{name} 1" for name in chosen))
    return " ".join(chosen)


def memory_pressure(site: Site, dose: Dose) -> str:
    """Runs the whole host out of memory. Huge pages take most of it: filling it would be slow."""
    kills = _figure(site, "/proc/vmstat", "oom_kill")
    available_kib = _figure(site, "/proc/meminfo", "MemAvailable")
    pool = "/proc/sys/vm/nr_hugepages"
    site.host.run(f"echo {(available_kib - SPARE_KIB) // HUGE_PAGE_KIB} >{pool}", site.patience_s)
    storm(site, dose, "choom -n 1000 -- dd if=/dev/zero of=/dev/null count=1 "
          f"bs={available_kib}K || true", among_guests=True)
    site.host.run(f"echo 0 >{pool}", site.patience_s)
    kills = _figure(site, "/proc/vmstat", "oom_kill") - kills
    checks.require(kills, "memory never ran out")
    return f"{kills} OOM kills"
