# SPDX-License-Identifier: GPL-2.0-only
"""A mostly idle thread of a VM runs promptly, even where fairness alone would have it wait."""

from bench.scheduler import kvmsched


def test_a_woken_vcpu_does_not_wait_for_its_turn(stage):
    """At nice 19, it is always ahead of its busy sibling."""
    def mean_wait(*args):
        with kvmsched(stage.host, *args):
            vm = stage.vm(f"--vcpus 2 --pin 0={cpu} --pin 1={cpu} 0=busy-user 1=nap:5000")
            tid = vm.tids[1]
            stage.host.run(f"busybox renice -n 19 -p {tid} && sleep 1")
            _, waited, count = stage.during(2, lambda: stage.schedstat(tid))
            stage.clear()
        return waited / count

    cpu = stage.cpus[0]
    assert mean_wait() < mean_wait("--disable", "io") / 4
