# SPDX-License-Identifier: GPL-2.0-only
"""Faults that change where tasks may run."""

import time

from .. import checks
from ..site import Site
from .dose import Dose, output_of, storm

CPU = "/sys/devices/system/cpu"
FLAP_FROM_S = 4  # A smaller dose has no time for more than one change each way.


def repinning(site: Site, dose: Dose) -> str:
    pids = " ".join(str(guest.pid) for guest in site.guests().values())
    changes = int(output_of(site, dose, site.host.start(
        f"repin --seconds {dose.seconds} --seed {dose.seed()} "
        f"--first {site.cpus[0]} --last {site.cpus[-1]} {pids}")))
    checks.require(changes, "no thread could be pinned")
    return f"{changes} changes of affinity"


def cpusets(site: Site, dose: Dose) -> str:
    groups = [site.groups[name] for name in site.guests()]
    rounds = storm(site, dose, f"""
        pick {' '.join(groups)}; group=$picked
        pick {' '.join(map(str, site.cpus))} {site.cpu_list}
        echo $picked >$group/cpuset.cpus""")
    for group in groups:
        site.host.write(f"{group}/cpuset.cpus", site.cpu_list)
    return f"{rounds} changes of cpusets"


def _switch(site: Site, file: str, value: str) -> None:
    before = site.daemon.times_loaded()
    site.host.run(f"echo {value} >{file}", site.patience_s)
    site.daemon.await_load(before)


def _lose_cpu(site: Site, dose: Dose, file: str, off: str, on: str) -> str:
    """The kernel has the scheduler reloaded at each change."""
    loads, everything = site.daemon.loads, site.host.read(f"{CPU}/online")
    _switch(site, file, off)
    online = site.host.read(f"{CPU}/online")
    checks.require(online != everything, f"{file} took no CPU offline")
    if dose.alone:
        checks.limits(site)
    if dose.seconds >= FLAP_FROM_S:
        # Without waiting for the daemon, so that changes fall into the middle of its reloads.
        for _ in dose.rounds():
            for value in (on, off):
                site.host.run(f"echo {value} >{file}", site.patience_s)
                time.sleep(dose.rng.uniform(0, 2))
        site.daemon.await_load(loads)
        site.daemon.status()
    _switch(site, file, on)
    return f"down to CPUs {online.strip()}, {site.daemon.loads - loads} reloads"


def cpu_hotplug(site: Site, dose: Dose) -> str:
    """Takes the first CPU, which leaves a gap in the numbers."""
    return _lose_cpu(site, dose, f"{CPU}/cpu{site.cpus[0]}/online", "0", "1")


def smt_off(site: Site, dose: Dose) -> str:
    return _lose_cpu(site, dose, f"{CPU}/smt/control", "off", "on")
