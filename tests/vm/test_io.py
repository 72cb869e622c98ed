# SPDX-License-Identifier: GPL-2.0-only
"""A mostly idle thread of a VM runs promptly, although other VMs have all the CPUs."""

from bench.scheduler import kvmsched


def test_a_woken_vcpu_does_not_wait_for_the_end_of_a_slot(stage):
    def mean_wait(*args):
        with kvmsched(stage.host, *args):
            for _ in range(2):
                stage.busy_vm(2)
            (tid,) = stage.vm("--vcpus 1 0=nap:3000").tids
            stage.sleep(0.3)
            _, waited, count = stage.during(1, lambda: stage.schedstat(tid))
            stage.clear()
        return waited / count

    assert mean_wait() < 0.0001 < 0.0005 < mean_wait("--disable", "io")
