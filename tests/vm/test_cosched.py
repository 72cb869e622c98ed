# SPDX-License-Identifier: GPL-2.0-only
"""A VM's busy vCPUs run at the same time."""

from statistics import fmean, median

from support import overlap

from bench.scheduler import kvmsched


def test_siblings_overlap_without_idling_a_cpu(stage):
    """Like VMs alone would fall into step by themselves. A hog on each CPU breaks that."""
    def measure(*args):
        with kvmsched(stage.host, *args):
            vms = [stage.busy_vm(2) for _ in range(2)]
            for cpu in stage.cpus:
                stage.hog(prefix=f"taskset -c {cpu}")
            idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in stage.cpus), warmup=0.5, seconds=1)
            assert sum(idle) < 0.05
            # The median, as nothing overlaps while the machine holds up an emulated CPU.
            threads = [vm.tids for vm in vms]
            windows = [stage.switches(sum(threads, []), 0.8) for _ in range(3)]
            stage.clear()
        return median(fmean(overlap(switches, tids) for tids in threads) for switches in windows)

    together, apart = measure(), measure("--disable", "cosched")
    assert together > 0.5 and together > apart + 0.2
