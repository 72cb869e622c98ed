# SPDX-License-Identifier: GPL-2.0-only
"""A VM's busy vCPUs run at the same time, on a host with VMs of many sizes."""

import re
import statistics

import pytest
from support import overlap

from bench.scheduler import kvmsched

pytestmark = pytest.mark.machine(cpus=8)


def mixed_host(stage):
    return [stage.busy_vm(size) for size in (4, 4, 3, 3, 2, 2, 1, 1)]


def together(stage, vm):
    return overlap(stage.switches(vm.tids, 0.5), vm.tids)


def interrupted(switches, tids):
    """The part of the time in which a gang was broken too briefly to have sat out a slot."""
    running, broken_at, total = set(), None, 0
    for at, tid, is_running in switches:
        if len(running) == len(tids):
            broken_at = at
        (running.add if is_running else running.discard)(tid)
        if len(running) == len(tids) and broken_at and at - broken_at < 0.003:
            total += at - broken_at
    return total / (switches[-1][0] - switches[0][0])


def test_gangs_run_whole_and_no_cpu_idles_for_it(stage, scheduler):
    vms = mixed_host(stage)
    used = stage.cpus_used(*(vm.pid for vm in vms), warmup=1, seconds=3)
    assert used == pytest.approx([len(vm.tids) * 8 / 20 for vm in vms], rel=0.04)
    assert sum(used) > 0.99 * 8
    assert together(stage, vms[0]) > 0.9


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_a_vm_that_is_wider_than_a_cache(stage, scheduler):
    wide = stage.busy_vm(8)
    mixed_host(stage)
    stage.sleep(2)  # For the caches' loads to even out.
    parts = [together(stage, wide) for _ in range(5)]
    assert statistics.median(parts) > 0.85


@pytest.mark.parametrize("behaviours", [
    "0=flood:1 1-3=busy-user", "0-3=work:300:100",
    pytest.param("0=pause 1=yield:0 2=nap:100 3=nap:100", marks=pytest.mark.long),
])
def test_a_cheat_breaks_no_gang(stage, scheduler, behaviours):
    vms = [stage.busy_vm(size) for size in (4, 4, 2, 1, 1)]
    cheat = stage.vm(f"--vcpus 4 {behaviours}")
    assert stage.cpus_used(cheat.pid, warmup=0.7, seconds=1)[0] < 2 * 1.04
    gang = vms[0].tids
    switches = stage.switches(gang, 0.5)
    assert interrupted(switches, gang) < 1 / 16
    # The gang also fills the CPUs that a resting cheat leaves, which lowers this and costs nothing.
    assert overlap(switches, gang) > 0.75


def test_the_dump_shows_the_plan(stage, scheduler):
    pids = {vm.pid for vm in mixed_host(stage)}
    dump = stage.host.run(
        "cd /sys/kernel/tracing && echo >trace && echo 1 >tracing_on && "
        "echo 1 >events/sched_ext/sched_ext_dump/enable && echo D >/proc/sysrq-trigger && "
        "sleep 0.1 && echo 0 >events/sched_ext/enable && cat trace").stdout
    assert pids & set(map(int, re.findall(r"plan: .* owner=(\d+)", dump)))


def test_without_cosched_they_do_not(stage):
    with kvmsched(stage.host, "--disable", "cosched"):
        vms = mixed_host(stage)
        stage.vm("--vcpus 2 0-1=duty:30")
        stage.sleep(0.5)
        assert together(stage, vms[0]) < 0.6
