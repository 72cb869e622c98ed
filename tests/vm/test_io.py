# SPDX-License-Identifier: GPL-2.0-only
"""A mostly idle thread of a VM runs promptly, although other VMs have all the CPUs."""

from bench.rig import parse_metrics
from bench.scheduler import await_probes, kvmsched
from lab import GuestSpec


def test_a_woken_vcpu_does_not_wait_for_the_end_of_a_slot(stage):
    def mean_wait(*args):
        with kvmsched(stage.host, *args):
            for _ in range(2):
                stage.busy_vm(2)
            vm = stage.vm("--vcpus 1 0=nap:3000")
            await_probes(stage.host)
            (vcpu,) = stage.scheduled(vm.tids, 1, "sleep 0.3")
            stage.clear()
        return vcpu.waited / vcpu.count

    assert mean_wait() < 0.0001 < 0.0005 < mean_wait("--disable", "io")


def test_a_clock_that_the_monitor_emulates_makes_no_requests(stage, scheduler):
    """Without Hyper-V's timers, Windows ticks by the real-time clock, which has line 8."""
    def turns(line):
        vm = stage.vm(f"--vcpus 1 --pin 0={stage.cpus[0]} 0=busy-user --msi 0 --line {line}")
        # Beside the vCPU, the monitor would end a turn each time that it wakes.
        stage.host.run(f"taskset -pc {stage.cpus[1]} {vm.pid}")
        (vcpu,) = stage.scheduled(vm.tids, 1, "sleep 0.3")
        vm.kill()
        return vcpu.count

    for _ in range(3):
        stage.busy_vm(2)
    assert turns(11) > 3 * turns(8)


def test_a_devices_interrupt_reaches_a_vcpu_that_has_been_preempted(stage):
    """The guest computes, so no wake-up tells of the request."""
    host = stage.host
    (guest,) = host.start_guests([GuestSpec("server", vcpus=1, net=True)])
    guest.start(f"tcp-rtt echo {guest.address}:5002")
    guest.start("exec chrt --idle 0 hog")
    for _ in range(3):
        stage.busy_vm(len(stage.cpus))

    def late_answers_us(*args):
        with kvmsched(host, *args):
            await_probes(host)
            return parse_metrics(host.run(
                f"tcp-rtt client {guest.address}:5002 --warmup 0.3 --seconds 1").stdout)["p90_us"]

    assert late_answers_us() < 1000 < 2000 < late_answers_us("--disable", "io")
    guest.stop()
