# SPDX-License-Identifier: GPL-2.0-only
"""A VM's busy vCPUs run at the same time, and for longer if they depend on each other."""

from statistics import fmean, median

import pytest
from support import spans, stays, until

from bench.scheduler import kvmsched

TURN_S = 0.004


def lone_parts(switches, pairs):
    """For each turn, the part of it in which the vCPU's sibling did not run.

    Nothing overlaps while the machine holds up an emulated CPU. That shows as a turn of odd length,
    so the turns around one are left out.
    """
    turns = {tid: spans(switches, tid) for pair in pairs for tid in pair}
    odd = [(start - TURN_S, end + TURN_S) for own in turns.values() for start, end in own
           if end - start != pytest.approx(TURN_S, rel=0.1)]

    def covered(start, end, others):
        return sum(max(0, min(end, to) - max(start, since)) for since, to in others) / (end - start)

    return [1 - covered(start, end, turns[sibling])
            for pair in pairs for tid, sibling in (pair, pair[::-1]) for start, end in turns[tid]
            if end > start and not covered(start, end, odd)]


def test_siblings_overlap_without_idling_a_cpu(stage):
    """Like VMs alone would fall into step by themselves. A hog on each CPU breaks that."""
    def measure(*args):
        def enough():
            parts.extend(lone_parts(stage.switches(sum(pairs, []), 0.8), pairs))
            return len(parts) >= 400

        with kvmsched(stage.host, *args):
            pairs, parts = [stage.busy_vm(2).tids for _ in range(2)], []
            for cpu in stage.cpus:
                stage.hog(prefix=f"taskset -c {cpu}")
            idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in stage.cpus), warmup=0.5, seconds=1)
            assert sum(idle) < 0.05
            until(enough, "400 turns of the usual length")
            stage.clear()
        return fmean(parts)

    with_cosched, without = measure(), measure("--disable", "cosched")
    assert with_cosched < 0.1 and with_cosched < without / 2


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
