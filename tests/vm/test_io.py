# SPDX-License-Identifier: GPL-2.0-only
"""A mostly idle thread of a VM runs promptly, even while its VM is having its full share."""

from bench.scheduler import kvmsched


def test_a_woken_vcpu_does_not_wait_for_its_turn(stage):
    def mean_wait(*args):
        with kvmsched(stage.host, *args):
            neighbour = stage.busy_vm(2, args=f"--pin 0={first} --pin 1={second}")
            vm = stage.vm(f"--vcpus 2 --pin 0={first} --pin 1={second} 0=busy-user 1=nap:1000")
            assert stage.shares(vm, neighbour, warmup=1, seconds=1)[1] >= 0.97 / 2
            tid = vm.tids[1]
            _, waited, count = stage.during(1, lambda: stage.schedstat(tid))
            stage.clear()
        return waited / count

    first, second = stage.cpus
    assert mean_wait() < mean_wait("--disable", "io") / 2
