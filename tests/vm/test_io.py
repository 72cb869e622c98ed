# SPDX-License-Identifier: GPL-2.0-only
"""A mostly idle thread of a VM runs promptly, even where fairness alone would have it wait."""

from bench.scheduler import kvmsched


def test_a_woken_vcpu_does_not_wait_for_its_turn(stage):
    """Its nice level and relief together would give it a few percent of its busy sibling's CPU."""
    def share(*args):
        with kvmsched(stage.host, *args):
            vm = stage.vm(f"--vcpus 2 --pin 0={cpu} --pin 1={cpu} 0=busy-user 1=nap:1000")
            tids = vm.tids
            stage.host.run(f"busybox renice -n 17 -p {tids[1]} && sleep 2")
            busy, napping = stage.during(2, lambda: [stage.schedstat(tid)[0] for tid in tids])
            stage.clear()
        return napping / (busy + napping)

    cpu = stage.cpus[0]
    favoured, unfavoured = share(), share("--disable", "io")
    assert favoured > 1.5 * unfavoured
