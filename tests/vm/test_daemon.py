# SPDX-License-Identifier: GPL-2.0-only
"""Loading, refusing, and an ejection. test_faults.py has the other ways to lose the scheduler."""

import signal

import pytest
from support import until

from bench.scheduler import kvmsched


def start(stage):
    daemon = stage.process("exec kvmsched run")
    until(lambda: stage.ask("status")["daemon"], "the daemon to answer")
    return daemon.job


def test_status_follows_the_kernel(stage):
    assert not stage.ask("status")["active"]
    with kvmsched(stage.host):
        status = stage.ask("status")
        assert status["active"]
        assert status["kernel"] == {"sched_ext": "enabled", "scheduler": "kvmsched"}
    assert stage.ask("status")["kernel"]["sched_ext"] == "disabled"


def test_dry_run_loads_nothing(stage):
    loads = stage.host.read("/sys/kernel/sched_ext/enable_seq")
    stage.host.run("kvmsched run --dry-run")
    assert stage.host.read("/sys/kernel/sched_ext/enable_seq") == loads


def test_a_second_scheduler_is_refused(stage):
    with kvmsched(stage.host):
        status, _, log = stage.host.run("kvmsched run --state-dir /run/other", check=False)
    assert status == 1 and "already" in log


def test_no_privilege_is_refused(stage):
    status, _, log = stage.host.run("setpriv --reuid 65534 kvmsched run", check=False)
    assert status == 1 and "root" in log


@pytest.mark.long
@pytest.mark.machine(kernel="6.16")
def test_an_ejection_is_logged_and_reloaded(stage):
    """This kernel keeps no time for sched_ext, so a real-time hog stalls a task pinned with it."""
    pin = f"taskset -c {stage.cpus[1]}"
    daemon = start(stage)
    stage.hog(prefix=pin)
    hog = stage.hog(prefix=f"{pin} chrt -f 1")
    until(lambda: "stall" in stage.host.dmesg(), "the watchdog", 90)
    hog.kill()
    until(lambda: (stage.ask("status")["daemon"] or {}).get("reloads") == 1, "the reload")
    assert stage.ask("status")["daemon"]["ejections"] == 1
    daemon.signal(signal.SIGTERM)
    log = daemon.wait().stderr
    assert "runnable task stall" in log and "failed to run" in log and "nr_run" in log
    stage.host.run("dmesg -C")


@pytest.mark.machine(cmdline="isolcpus=2")
def test_isolcpus_is_refused(stage):
    status, _, log = stage.host.run("kvmsched run", check=False)
    assert status == 1 and "isolcpus" in log
