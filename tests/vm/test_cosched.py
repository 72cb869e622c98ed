# SPDX-License-Identifier: GPL-2.0-only
"""A VM's busy vCPUs run at the same time, and for longer if they depend on each other."""

from statistics import fmean, median

import pytest
from support import overlap, stays

from bench.scheduler import kvmsched


def test_siblings_overlap_without_idling_a_cpu(stage):
    """Like VMs alone would fall into step by themselves. A hog on each CPU breaks that."""
    def measure(*args):
        with kvmsched(stage.host, *args):
            pairs = [stage.busy_vm(2).tids for _ in range(2)]
            for cpu in stage.cpus:
                stage.hog(prefix=f"taskset -c {cpu}")
            idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in stage.cpus), warmup=0.5, seconds=1)
            assert sum(idle) < 0.05
            switches = stage.switches(sum(pairs, []), 2)
            stage.clear()
        return 1 - fmean(overlap(switches, pair) for pair in pairs)

    with_cosched, without = measure(), measure("--disable", "cosched")
    assert with_cosched < 0.2 and with_cosched < without / 2


def turns_ms(stage, *vms):
    """How long each VM's first vCPU stays on its CPU: the median, as the emulator may stall."""
    switches = stage.switches([vm.tids[0] for vm in vms], 1.5)
    return [1000 * median(stays(switches, vm.tids[0])) for vm in vms]


@pytest.mark.parametrize("behaviours", ["0=flood:1 1=busy-user", "0=pause 1=busy-user"])
def test_vcpus_in_contact_get_longer_windows_and_no_larger_share(stage, scheduler, behaviours):
    vms = [stage.vm(f"--vcpus 2 {behaviours}"), stage.busy_vm(2), stage.busy_vm(2)]
    assert stage.shares(*vms) == pytest.approx([1 / 3] * 3, abs=0.02)
    talker, silent, _ = turns_ms(stage, *vms)
    assert talker > 10 > silent


def test_a_quota_keeps_windows_short(stage, scheduler):
    vms = [stage.vm("--vcpus 2 0=flood:1 1=busy-user", stage.group(cpu_max="190000 100000")),
           stage.busy_vm(2), stage.busy_vm(2)]
    assert stage.shares(*vms) == pytest.approx([1 / 3] * 3, abs=0.02)
    assert turns_ms(stage, vms[0])[0] < 10
