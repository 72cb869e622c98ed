# SPDX-License-Identifier: GPL-2.0-only
"""Siblings stay apart, and no CPU idles for it."""

import pytest
from affinity_support import stack
from support import until

CORE = "topology/thread_siblings_list"
CACHE = "cache/index3/shared_cpu_list"


def cpus_of(stage, pids):
    return [int(stage.host.read(f"/proc/{pid}/stat").split()[38]) for pid in pids]


def count_distinct(stage, cpus, level):
    return len({stage.host.read(f"/sys/devices/system/cpu/cpu{cpu}/{level}") for cpu in cpus})


def test_stacked_siblings_are_parted(stage, backend):
    vms = [stage.busy_vm(2) for _ in range(2)]
    stack(stage, vms)
    backend()
    assert stage.stacking(*vms)["stacked"] <= 0.02


def test_siblings_wake_apart(stage, scheduler):
    vms = [stage.vm("--vcpus 2 0=busy 1=nap:2000") for _ in range(3)]
    assert stage.stacking(*vms)["stacked"] <= 0.05


def test_more_vcpus_than_cpus_share_them_evenly(stage, scheduler):
    """Queues of unequal length even out only if a CPU that loses the race for a vCPU retries."""
    wide, narrow = stage.busy_vm(6), stage.busy_vm(2)
    tids = wide.tids
    for _ in range(10):
        stack(stage, [wide, narrow])
        ran = [vcpu.ran for vcpu in stage.scheduled(tids, 3)]
        assert min(ran) > 0.97 * max(ran)


@pytest.mark.long
def test_parted_vms_keep_their_shares_and_quotas(stage, backend):
    vms = [stage.busy_vm(2, stage.group(name)) for name in "ab"]
    stack(stage, vms)
    backend()
    assert stage.shares(*vms) == pytest.approx([0.5, 0.5], abs=0.05)
    stage.group("a", cpu_max="50000 100000")
    assert stage.cpus_used(*(vm.pid for vm in vms)) == pytest.approx([0.5, 1.5], rel=0.1)


def test_pins_hold(stage, backend):
    cpu = stage.cpus[0]
    vm = stage.busy_vm(2, args=f"--pin 0={cpu} --pin 1={cpu}")
    backend()
    assert stage.stacking(vm, seconds=1)["stacked"] == 1


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_two_caches(stage, scheduler):
    vms = [stage.busy_vm(size) for size in (3, 5)]
    stack(stage, vms)
    found = stage.stacking(*vms, seconds=4)
    idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in stage.cpus), warmup=0)
    stage.clear()
    assert max(found[f"stacked.{n}"] for n in range(len(vms))) <= 0.02
    assert found["wasted"] <= 0.05
    assert sum(idle) <= 0.2


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_vms_that_fit_no_plan_of_two_caches_keep_their_shares(stage, scheduler):
    """The narrow ones have to take turns in the gaps that the wide ones leave."""
    sizes = (3, 5, 3, 5)
    vms = [stage.busy_vm(size) for size in sizes]
    stack(stage, vms)
    used = stage.cpus_used(*(vm.pid for vm in vms))
    stage.clear()
    assert used == pytest.approx([size / 2 for size in sizes], rel=0.1) and sum(used) > 7.8


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_whole_cores_come_first_and_then_the_cache(stage, scheduler):
    def cpu_after_waking():
        """It last ran on the busy CPU, in the cache that the harness does not use."""
        stage.host.run(f"taskset -pc {last} {pid} && sleep 0.2 && kill -STOP {pid} && "
                       f"until grep -q '^State:.T' /proc/{pid}/status; do :; done && "
                       f"taskset -pc {mask} {pid} && kill -CONT {pid} && sleep 0.1")
        return cpus_of(stage, [pid])[0]

    last, mask = stage.cpus[-1], ",".join(map(str, stage.cpus))
    stage.hog(prefix=f"taskset -c {last}")
    pid = stage.hog().pid
    # The host's own threads are sometimes on the one core that is right.
    right = [(count_distinct(stage, [cpu, last], CORE), count_distinct(stage, [cpu, last], CACHE))
             == (2, 1) for cpu in (cpu_after_waking() for _ in range(9))]
    assert sum(right) >= 5


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_a_task_leaves_a_shared_core_for_an_idle_one(stage, scheduler):
    pids = [stage.hog(prefix=f"taskset -c {cpu}").pid for cpu in stage.cpus[-2:]]
    until(lambda: set(cpus_of(stage, pids)) == set(stage.cpus[-2:]), "the tasks to start")
    for pid in pids:
        stage.host.run(f"taskset -pc {','.join(map(str, stage.cpus))} {pid}")
    until(lambda: count_distinct(stage, cpus_of(stage, pids), CORE) == 2, "the move", 10)
