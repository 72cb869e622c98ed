# SPDX-License-Identifier: GPL-2.0-only
"""kvmsched on the Intel host, with APICv on and off.

Loading the scheduler is slow there, so all tests of a host share one. Where a test needs a
mechanism off for comparison, it names a VM so that the configuration switches it off.

KVM doubles a vCPU's pause-loop window at each such exit, and resets it only when the vCPU gets a
CPU anew. A spinner with a CPU to itself thus soon stops exiting, so the spinners here share theirs.
"""

import re

import pytest
from support import overlap, until
from test_boost import apart, boosts_after_a_while, main_reason, pinned, together
from test_discovery import await_vcpus

from bench.scheduler import await_probes
from lab import trace

CONFIG = """
[vm opted-out]
opt_out = yes
[vm throughput]
class = throughput
"""

pytestmark = [pytest.mark.built, pytest.mark.config(CONFIG),
              pytest.mark.usefixtures("scheduler", "apicv")]


@pytest.fixture(params=[
    pytest.param(on, id="apicv" if on else "no-apicv", marks=pytest.mark.machine(
        vendor="intel", memory_mib=1024, cmdline=f"kvm_intel.enable_apicv={on:d}"))
    for on in (True, False)])
def apicv(request, stage):
    enabled = stage.host.read("/sys/module/kvm_intel/parameters/enable_apicv").strip() == "Y"
    assert enabled == request.param
    return enabled


def configured_vm(stage, name, args):
    """A VM that has been given its section of CONFIG."""
    vm = stage.named_vm(name, args)
    field, value = ("opted_out", True) if name == "opted-out" else ("class", name)
    until(lambda: (stage.seen(vm) or {}).get(field) == value, f"{name} to be configured")
    return vm


def probes_that_run(stage):
    def runs():
        return {probe["name"]: probe["runs"] for probe in stage.ask("status")["daemon"]["probes"]}

    before = runs()
    stage.sleep(0.1)
    return {name for name, count in runs().items() if count - before[name] >= 10}


def test_each_vcpu_is_found(stage):
    vm = stage.vm("--vcpus 3 --id-stride 4 1=busy")
    vcpus = await_vcpus(stage, vm, vm.tids)
    assert [(vcpu["index"], vcpu["id"]) for vcpu in vcpus] == [(0, 0), (1, 4), (2, 8)]


def test_weights_and_a_quota_hold(stage):
    vms = [stage.busy_vm(2, stage.group(cpu_weight=100)),
           stage.busy_vm(2, stage.group(cpu_weight=300)),
           stage.busy_vm(2, stage.group(cpu_weight=1000, cpu_max="40000 100000"))]
    used = stage.cpus_used(*(vm.pid for vm in vms), warmup=0.3, seconds=1)
    assert used == pytest.approx([0.4, 1.2, 0.4], rel=0.05)


def test_a_gang_runs_whole(stage):
    gang = stage.busy_vm(2)
    loose = configured_vm(stage, "opted-out", "--vcpus 2 0-1=busy-user")
    stage.busy_vm(1)
    switches = stage.switches(gang.tids + loose.tids, 0.5)
    assert overlap(switches, loose.tids) < 0.6 < 0.9 < overlap(switches, gang.tids)


def test_a_pause_exit_boosts_a_sibling_that_waits_in_the_kernel(stage):
    vm = together(stage, 2, "0=pause 1=busy")
    assert main_reason(boosts_after_a_while(stage, vm, 0.1)) == "kernel"
    assert stage.counters(vm)["spins"] > 10


def test_an_ipi_boosts_its_receiver(stage):
    vm = apart(stage, "0=ipi:1 1=busy-user")
    assert main_reason(boosts_after_a_while(stage, vm, 0.1)) == "ipi"


def test_stacked_vcpus_answer_more_ipis_with_the_mechanisms(stage):
    """No plan can keep these two vCPUs together. With pytest's -s, it prints its figures."""
    def answers(vm):
        count, _ = stage.during(0.2, vm.progress)
        vm.kill()
        return count

    args = f"--vcpus 2 {pinned(range(2), stage.cpus[0])} 0=ipi:1 1=busy-user"
    vm = stage.vm(args)
    await_probes(stage.host)
    served, left = answers(vm), answers(configured_vm(stage, "opted-out", args))
    print(f"IPIs answered: {served}, and {left} without the mechanisms")
    assert served > 1.2 * left > 0


def test_a_pending_interrupt_is_a_reason_for_a_boost(stage):
    """With APICv, it is pending only in the preempted vCPU's posted-interrupt descriptor.

    A VM of this class gets no requests, which would give the sibling a CPU before anybody spins.
    """
    vm = configured_vm(stage, "throughput", f"--vcpus 2 {pinned(range(2), stage.cpus[0])} "
                                            "0=pause 1=busy-user --msi 1")
    assert main_reason(boosts_after_a_while(stage, vm, 0.1)) == "interrupt"


def test_a_request_gets_a_preempted_vcpu_a_cpu(stage):
    """The vCPU computes, so only the probes tell that a device has interrupted it."""
    def turns(vm):
        (vcpu,) = stage.scheduled(vm.tids, 0.4)
        vm.kill()
        return vcpu.count

    # The other CPU is left to the thread that interrupts, which would add turns by preempting.
    args = f"--vcpus 1 --pin 0={stage.cpus[0]} 0=busy-user --msi 0"
    stage.hog(prefix=f"taskset -c {stage.cpus[0]}")
    served, left = turns(stage.vm(args)), turns(configured_vm(stage, "opted-out", args))
    assert served > 2 * left > 0


@pytest.mark.parametrize("behaviours, probes", [
    ("0=busy", set()), ("0=pause", {"spin"}), ("0=busy --msi 0", {"ipi"}),
    ("0=nap:500", {"halt", "ipi"})], ids=["none", "spin", "ipi", "halt"])
def test_each_probe_runs_for_its_cause(stage, apicv, behaviours, probes):
    """The probe `avic` is on the tracepoint that APICv passes too."""
    together(stage, 2, f"{behaviours} 1=busy")
    assert probes_that_run(stage) == probes | ({"avic"} if apicv and "ipi" in probes else set())


@pytest.mark.parametrize("behaviours, event", [
    ("0=nap:100", "lab/halt"), ("0=flood:1 1=busy", "kvm/kvm_apic_accept_irq")],
    ids=["halt", "ipi"])
def test_a_probes_hook_is_reached_with_interrupts_off(stage, behaviours, event):
    """That happens in KVM's fast path, which the AMD host never takes."""
    host = stage.host
    stage.vm(f"--vcpus 2 {behaviours}")
    host.write(f"{trace.TRACEFS}/kprobe_events", "p:lab/halt kvm_emulate_halt")
    with trace.instance(host, {event: ""}) as path:
        events = trace.record(host, path, "sleep 0.002")
    host.write(f"{trace.TRACEFS}/kprobe_events", "")
    # An event's flags follow its CPU, and begin with "d" if interrupts were disabled.
    states = re.findall(r"\[\d+\] (\S)", events)
    assert states.count("d") > len(states) / 2
