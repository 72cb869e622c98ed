# SPDX-License-Identifier: GPL-2.0-only
"""Siblings stay apart, and no CPU idles for it."""

import pytest

from bench.scheduler import kvmsched


def stack(stage, vms):
    """Gives each VM one CPU: balanced, fair, and as stacked as can be."""
    stage.place({tid: cpu for vm, cpu in zip(vms, stage.cpus) for tid in vm.tids})


@pytest.mark.parametrize("args, low, high", [
    ((), 0, 0.02),
    (("--disable", "scatter"), 0.3, 1),
    (("--vm", "another-*"), 0.3, 1),
])
def test_stacked_siblings_are_parted(stage, args, low, high):
    vms = [stage.busy_vm(2) for _ in range(2)]
    with kvmsched(stage.host, *args):
        stack(stage, vms)
        assert low <= stage.stacking(*vms)["stacked"] <= high


def test_siblings_wake_apart(stage):
    vms = [stage.vm("--vcpus 2 0=busy 1=nap:2000") for _ in range(3)]
    with kvmsched(stage.host):
        assert stage.stacking(*vms)["stacked"] <= 0.05


def test_a_wide_vm_spreads_evenly(stage):
    wide, narrow = stage.busy_vm(6), stage.busy_vm(2)
    stats = " ".join(f"/proc/{tid}/stat" for tid in wide.tids)
    with kvmsched(stage.host):
        stack(stage, [wide, narrow])
        samples = stage.host.run(f"sleep 0.5; for n in $(seq 20); do cut -d' ' -f39 {stats} | "
                                 f"grep -cx {stage.cpus[0]}; done").stdout.split()
    assert samples.count("3") >= 15


def test_pins_hold(stage):
    cpu = stage.cpus[0]
    vm = stage.busy_vm(2, args=f"--pin 0={cpu} --pin 1={cpu}")
    with kvmsched(stage.host):
        assert stage.stacking(vm, seconds=1)["stacked"] == 1


@pytest.mark.machine(cpus=8, caches=2)
@pytest.mark.parametrize("sizes", [(3, 5), (3, 5, 3, 5), (3, 5, 3)])
def test_two_caches(stage, sizes):
    with kvmsched(stage.host):
        vms = [stage.busy_vm(size) for size in sizes]
        stack(stage, vms)
        found = stage.stacking(*vms, seconds=4)
        idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in stage.cpus), warmup=0)
        stage.clear()
    # Eight emulated CPUs share two real ones, so each move between them takes milliseconds.
    assert max(found[f"stacked.{n}"] for n in range(len(vms))) <= 0.25
    assert found["wasted"] <= 0.05
    assert sum(idle) <= 0.2


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_whole_cores_come_first_and_then_the_cache(stage):
    def topology(cpu, file):
        return stage.host.read(f"/sys/devices/system/cpu/cpu{cpu}/{file}")

    def cpus_after_waking_on_one(nr_tasks):
        """Stopped tasks wake from the last CPU, in the cache that the harness does not use."""
        pids = [stage.hog(prefix=f"taskset -c {stage.cpus[-1]}").pid for _ in range(nr_tasks)]
        mask = ",".join(map(str, stage.cpus))
        stage.host.run(f"sleep 1; kill -STOP {' '.join(map(str, pids))}; sleep 0.5")
        for pid in pids:
            stage.host.run(f"taskset -pc {mask} {pid} && kill -CONT {pid} && sleep 0.2")
        cpus = [int(stage.host.read(f"/proc/{pid}/stat").split()[38]) for pid in pids]
        stage.clear()
        return cpus

    with kvmsched(stage.host):
        cpus = cpus_after_waking_on_one(4)
    assert len({topology(cpu, "topology/thread_siblings_list") for cpu in cpus}) == 4
    assert len({topology(cpu, "cache/index3/shared_cpu_list") for cpu in cpus[:2]}) == 1
