# SPDX-License-Identifier: GPL-2.0-only
"""A spinning vCPU's time goes to the sibling that it waits for, and to no one else's cost."""

import itertools
import signal
import statistics

import pytest
from support import absences, stays, until

from bench.scheduler import await_probes, await_rest, kvmsched


def apart(stage, behaviours, nr_vcpus=2, target=1):
    """A VM whose vCPU 0 has a CPU to itself, while its target shares one with a neighbour."""
    first, second = stage.cpus
    stage.busy_vm(1, stage.group(cpu_weight=100), f"--pin 0={second}")
    return stage.vm(f"--vcpus {nr_vcpus} --pin 0={first} --pin {target}={second} {behaviours}")


def pinned(vcpus, cpu):
    return " ".join(f"--pin {n}={cpu}" for n in vcpus)


def together(stage, nr_vcpus, behaviours):
    pins = pinned(range(nr_vcpus), stage.cpus[0])
    return stage.vm(f"--vcpus {nr_vcpus} {pins} {behaviours}")


def boosts_after_a_while(stage, vm, seconds=0.3):
    await_probes(stage.host)
    reasons = ("yield", "ipi", "interrupt", "kernel")
    grown = stage.during(seconds, lambda: [stage.counters(vm)["boosts"][key] for key in reasons])
    return dict(zip(reasons, grown))


def main_reason(boosts):
    reason = max(boosts, key=boosts.get)
    return reason if boosts[reason] >= 5 else None


@pytest.mark.parametrize("behaviours, reason", [
    ("0=ipi:1 1=busy-user", "ipi"),
    ("0=pv-ipi:1 1=busy-user", "ipi"),
    ("0=hyperv-ipi:1 1=busy-user", "ipi"),
    ("0=pause 1=busy", "kernel"),
    ("0=pause-user 1=busy-user", "yield"),
])
def test_the_reason_for_a_boost(stage, scheduler, behaviours, reason):
    vm = apart(stage, behaviours)
    assert main_reason(boosts_after_a_while(stage, vm)) == reason


def test_the_probes_need_no_other_mechanism(stage):
    stage.vm("--vcpus 1")
    with kvmsched(stage.host, "--disable", "scatter,boost,cosched,io,hint"):
        await_probes(stage.host)
        assert all(probe["live"] for probe in stage.ask("status")["daemon"]["probes"])


def test_a_pending_interrupt_is_a_reason(stage):
    """With io, a device's interrupt gets the sibling a CPU before anybody spins."""
    with kvmsched(stage.host, "--disable", "io"):
        vm = apart(stage, "0=pause 1=busy-user --msi 1")
        assert main_reason(boosts_after_a_while(stage, vm)) == "interrupt"


def test_a_sibling_that_holds_nothing_is_left_waiting(stage, scheduler):
    def figures():
        counters = stage.counters(vm)
        return sum(counters["boosts"].values()), counters["misses"]

    vm = together(stage, 2, "0=pause 1=busy-user")
    await_probes(stage.host)
    boosts, misses = stage.during(1, figures)
    assert boosts < misses / 3


def test_a_receiver_is_boosted_although_its_sender_never_spins(stage, scheduler):
    vm = apart(stage, "0=flood:1 1=busy-user")
    assert main_reason(boosts_after_a_while(stage, vm)) == "ipi"
    assert stage.counters(vm)["spins"] == 0


def test_the_unhalt_kick_counts_as_an_ipi(stage, scheduler):
    vm = apart(stage, "0=kick:1 1=busy-user")
    until(lambda: stage.counters(vm)["ipis"] > 10, "kicks to be counted")


def resting(stage):
    return {probe["name"]: probe["runs"] for probe in stage.ask("status")["daemon"]["probes"]
            if probe["rests"]}


@pytest.mark.machine(cpus=4)
def test_probes_rest_while_no_vm_waits_and_ipis_are_still_counted(stage):
    stage.vm("--vcpus 1")
    with kvmsched(stage.host):
        await_rest(stage.host)
        runs = resting(stage)
        assert set(runs) == {"ipi", "avic", "halt"}
        for way in ("ipi", "pv-ipi", "hyperv-ipi"):
            vm = stage.vm(f"--vcpus 2 --pin 0={stage.cpus[0]} --pin 1={stage.cpus[1]} 0={way}:1")
            stage.sleep(0.2)
            (sent, _), counted = vm.progress(), stage.counters(vm)["ipis"]
            assert 0.7 * sent < counted <= vm.progress()[0] + 1
            vm.kill()
        assert resting(stage)["halt"] == runs["halt"]
        vm = together(stage, 2, "0=ipi:1 1=busy-user")
        assert main_reason(boosts_after_a_while(stage, vm)) == "ipi" and not resting(stage)


def test_a_hypercall_yields_to_the_vcpu_that_it_names(stage, scheduler):
    vm = together(stage, 3, "0=yield:2 1-2=busy-user")
    assert main_reason(boosts_after_a_while(stage, vm)) == "yield"
    assert stage.seen(vm)["vcpus"][1]["boosts"] == 0


def test_without_ipi_nobody_is_boosted_for_one(stage):
    with kvmsched(stage.host, "--disable", "ipi"):
        vm = apart(stage, "0=ipi:1 1=busy-user")
        boosts = boosts_after_a_while(stage, vm)
        assert boosts["ipi"] == boosts["interrupt"] == 0 < stage.counters(vm)["spins"]


def test_a_boost_ends_the_senders_spin(stage):
    """With both on one CPU, the sender otherwise spins through its turn for each answer."""
    def figures():
        sender = stage.host.read(f"/proc/{vm.pid}/task/{vm.tids[0]}/schedstat")
        return int(sender.split()[0]), stage.counters(vm)["ipis"]

    def spin_for_each_answer(*args):
        with kvmsched(stage.host, *args):
            await_probes(stage.host)
            spun_ns, answers = stage.during(0.3, figures)
            return spun_ns / answers

    vm = together(stage, 2, "0=ipi:1 1=busy-user")
    assert 1.5 * spin_for_each_answer() < spin_for_each_answer("--disable", "boost")


@pytest.mark.parametrize("nr_vcpus, target", [(96, 95),
                                              pytest.param(300, 299, marks=pytest.mark.long)])
def test_the_receiver_is_chosen_in_a_vm_of_any_size(stage, scheduler, nr_vcpus, target):
    """vCPU 1 waits in kernel mode, which is all that KVM itself would offer."""
    vm = apart(stage, f"0=ipi:{target} 1=busy {target}=busy-user --pin 1={stage.cpus[1]}",
               nr_vcpus, target)
    assert boosts_after_a_while(stage, vm, 0.5)["ipi"] >= 10
    assert stage.seen(vm)["vcpus"][target]["boosts"] >= 10


@pytest.mark.long
def test_a_search_goes_on_where_the_last_one_ended(stage, scheduler):
    """More siblings wait before the lock holder than one search looks at.

    A search that always began anew would never boost it. Boosts are few, because a spinner that
    keeps its CPU exits only some twenty times a second.
    """
    pins = pinned(range(1, 48), stage.cpus[1])
    vm = stage.vm(f"--vcpus 48 --pin 0={stage.cpus[0]} {pins} 0=pause 1-46=busy-user 47=busy")
    await_probes(stage.host)
    (boosts,) = stage.during(3, lambda: [stage.seen(vm)["vcpus"][47]["boosts"]])
    assert boosts >= 10


@pytest.mark.long
def test_a_receiver_is_found_deep_in_a_queue(stage, scheduler):
    """The receiver is busy, so its share allows it only about every second turn that it is offered.

    By chance, it would follow the sender once in 47 times.
    """
    vm = together(stage, 48, "0=ipi:47 1-47=busy-user")
    await_probes(stage.host)
    order = [tid for _, tid, running in stage.switches(vm.tids, 10) if running]
    sender, *_, receiver = vm.tids
    successors = [then for tid, then in itertools.pairwise(order) if tid == sender != then]
    assert successors.count(receiver) > 0.4 * len(successors)


@pytest.mark.long
def test_outside_the_plan_a_boost_gives_a_short_turn(stage):
    with kvmsched(stage.host, "--disable", "cosched"):
        vm = apart(stage, "0=flood:1 1=busy-user")
        await_probes(stage.host)
        turns = stays(stage.switches(vm.tids, 4), vm.tids[1])
    assert len(turns) > 100 and statistics.median(turns) < 0.002


def test_without_the_spin_probe_kvms_choice_is_boosted(stage):
    """A copy of the program asks for a function that this kernel lacks."""
    stage.host.run("sed 's|fentry/kvm_vcpu_on_spin|fentry/kvm_vcpu_no_spin|g' "
                   "$(type -p kvmsched) >/tmp/altered && chmod +x /tmp/altered")
    daemon = stage.process("exec /tmp/altered run").job
    vm = together(stage, 2, "0=pause 1=busy")
    assert main_reason(boosts_after_a_while(stage, vm)) == "yield"
    probes = {probe["name"]: probe for probe in stage.ask("status")["daemon"]["probes"]}
    daemon.signal(signal.SIGTERM)
    assert daemon.wait().status == 0
    assert probes["ipi"]["live"] and "kvm_vcpu_on_spin" in probes["spin"]["why_not"]


def test_spinning_on_a_free_host_causes_nothing(stage, scheduler):
    def figures():
        counters = stage.counters(vm)
        return (counters["spins"], counters["misses"] + sum(counters["boosts"].values()),
                stage.schedstat(vm.tids[0])[2])

    vm = stage.vm("--vcpus 2 0=pause 1=busy")
    await_probes(stage.host)
    spins, attempts, switches = stage.during(2, figures)
    # The host's own threads preempt a vCPU now and then.
    assert spins > 100 and attempts + switches < spins / 10


@pytest.mark.parametrize("behaviours", [
    "0=ipi:1 1=ipi:0", "0=pause 1=busy 2=pause 3=busy",
    pytest.param("0=flood:2 1=flood:3", marks=pytest.mark.long),
    pytest.param("0=yield:1 1=yield:0", marks=pytest.mark.long),
])
def test_no_gain_by_cheating(stage, scheduler, behaviours):
    cheat, neighbour = stage.vm(f"--vcpus 4 {behaviours}"), stage.busy_vm(2)
    await_probes(stage.host)
    # A VM that runs when another starts can weigh a third too much for 0.4 s, whatever it does.
    assert stage.shares(cheat, neighbour, warmup=0.7, seconds=1)[1] >= 0.97 / 2
    switches = stage.switches(neighbour.tids, 0.2)
    assert max(max(absences(switches, tid)) for tid in neighbour.tids) < 0.032


def test_halt_polling_gives_way_to_a_task_that_waits_elsewhere(stage, scheduler):
    """The polling vCPU is so far behind that fairness would never take its CPU."""
    knob = "/sys/module/kvm/parameters/halt_poll_ns"
    before = stage.host.read(knob)
    stage.host.write(knob, "5000000")
    poller = stage.vm(f"--vcpus 1 --pin 0={stage.cpus[0]} 0=nap:2000",
                      stage.group(cpu_weight=10000))
    await_probes(stage.host)
    assert stage.cpus_used(poller.pid, seconds=1)[0] > 0.8
    # Siblings would be parted by scatter, so these are ordinary tasks.
    assert stage.shares(poller, stage.hog(), stage.hog())[0] < 0.3
    stage.host.write(knob, before)
