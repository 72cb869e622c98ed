# SPDX-License-Identifier: GPL-2.0-only
"""Faults of the daemon itself."""

import signal
import time

from lab.process import TinyVm
from lab.wait import until

from .. import checks
from ..daemon import PROGRAM
from ..site import Site
from .dose import Dose


def _replace(site: Site, expected_status: int) -> str:
    """Sees a daemon out and the next one in. The guests go on in between."""
    status = site.daemon.await_end()
    checks.require(status == expected_status, f"the daemon ended with status {status}")
    checks.progress_of(site, site.tiny)
    site.daemon.start()
    return f"new daemon {site.daemon.job.pid}"


def daemon_killed(site: Site, dose: Dose) -> str:
    site.daemon.job.signal(signal.SIGKILL)
    return _replace(site, -signal.SIGKILL)


def daemon_restarted(site: Site, dose: Dose) -> str:
    site.daemon.job.signal(signal.SIGTERM)
    return _replace(site, 0)


def daemon_upgraded(site: Site, dose: Dose) -> str:
    """Does what a package does, with a copy of this build: a new file first, a restart later."""
    site.host.run(f"cp {PROGRAM} {PROGRAM}.new && mv {PROGRAM}.new {PROGRAM} && "
                  f"! test {PROGRAM} -ef /proc/{site.daemon.job.pid}/exe")
    checks.scheduler(site)
    return daemon_restarted(site, dose)


def sysrq(site: Site, dose: Dose) -> str:
    site.host.write("/proc/sysrq-trigger", "S")
    site.daemon.await_end()
    checks.require("sysrq" in site.daemon.log().lower(), "the daemon's log does not name SysRq")
    return _replace(site, 1)


def daemon_stopped(site: Site, dose: Dose) -> str:
    """Scheduling goes on, also for a VM that the daemon has never heard of."""
    site.daemon.job.signal(signal.SIGSTOP)
    newcomer = TinyVm(site.host, site.groups["load"], "--vcpus 2 0-1=busy")
    checks.progress_of(site, {**site.guests(), "newcomer": newcomer})
    newcomer.kill()
    for count in dose.rounds():
        checks.limits(site)
    checks.require(site.daemon.enabled(), "the scheduler did not outlast its daemon's stop")
    site.daemon.job.signal(signal.SIGCONT)
    return f"limits held {count} times"


def daemon_reconfigured(site: Site, dose: Dose) -> str:
    """Every VM is given a class, and loses it again."""
    def apply(sections: str) -> None:
        site.daemon.configure(sections)
        site.daemon.job.signal(signal.SIGHUP)
        until(lambda: bool(checks.census(site)["entries.terms_of_pid"]) == bool(sections),
              "the configuration to apply", site.patience_s)

    for count in dose.rounds():
        apply(f"[vm *]\nclass = {dose.rng.choice(['latency', 'throughput'])}\n")
        time.sleep(dose.rng.uniform(0, 0.5))
        apply("")
    return f"{2 * count} configurations"
