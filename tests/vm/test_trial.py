# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched trial` on running VMs."""

import json
import signal

import pytest
from affinity_support import beside_a_pinned_vm, launch, masks
from support import until

from bench.scheduler import kvmsched
from hunt.generator import groups_for
from hunt.lab import deploy
from hunt.model import HostSpec, Tenant, Threads, Topology
from hunt.trials import trial_of

FIGURES = ("wait", "tail_wait_ms", "stacked", "spins_per_s", "cpu_share", "together")
SHORT = "kvmsched trial --duration 14s"
# Enough for six pairs, of which each also loads the scheduler. The emulator takes 5 s for that.
WHOLE_S = 72


@pytest.mark.machine(partitioned=True)
def test_like_sides_show_no_difference(stage):
    vm = beside_a_pinned_vm(stage)
    _, stdout, log = stage.host.run(f"{SHORT} --control --json --probe 'echo 3 ms'", timeout=180)
    report = json.loads(stdout)
    assert (report["verdict"], report["pairs"]) == ("no difference shown", 6)
    assert report["backend"] is None and log.count(" left  default\n") == 12
    assert (report["probe"]["default"]["mean"], report["probe"]["unit"]) == (3, "ms")
    (found,) = (entry for entry in report["vms"] if entry["pid"] == vm.pid)
    assert [found[figure]["pairs"] for figure in FIGURES] == [6] * len(FIGURES)
    assert found["wait"]["default"]["mean"] > 0.2 and found["tail_wait_ms"]["default"]["mean"] > 1
    assert 0.7 < found["cpu_share"]["default"]["mean"] < 1.6


@pytest.mark.machine(partitioned=True)
def test_only_vcpus_that_spin_or_wake_each_other_are_coupled(stage):
    """The vCPUs of `timed` sleep as often as those of `sleeps`, but timers wake them."""
    loads = {"spins": Threads(2, "spins", (900, 1100)),
             "sleeps": Threads(2, "blocks", (4000, 6000)),
             "timed": Threads(2, "bursts", (1000, 1000), (9000, 9000)),
             "busy": Threads(2, "computes")}
    vms = tuple(Tenant(name, "vm", f"coupled/{name}", (load,)) for name, load in loads.items())
    spec = HostSpec(Topology(len(stage.cpus)), groups_for(vms), vms)
    with deploy(stage.host, spec) as tenants:
        report = trial_of(tenants, ["--control", "--duration 12s"])
    assert {vm["name"]: vm["coupling"] for vm in report["vms"]} == {
        "spins": "spins", "sleeps": "sleeps", "timed": None, "busy": None}


@pytest.mark.long
@pytest.mark.machine(partitioned=True)
def test_like_sides_show_no_difference_on_200_vms(stage):
    """Their bursts come at random, and fill the host."""
    rest_us = 200 * 20_000 // len(stage.cpus)
    load = Threads(1, "bursts", (10_000, 30_000), (1, 2 * rest_us))
    vms = tuple(Tenant(f"vm{n}", "vm", f"crowd/vm{n}", (load,)) for n in range(200))
    with deploy(stage.host, HostSpec(Topology(len(stage.cpus)), groups_for(vms), vms)) as tenants:
        report = trial_of(tenants, ["--control", "--duration 30s"])
    assert report["pairs"] >= 5 and len(report["vms"]) == 200
    assert report["verdict"] == "no difference shown" and report["balance"]
    assert {vm["outcome"] for vm in report["vms"]} == {"not shown"}


@pytest.mark.long
def test_the_sides_really_alternate(stage):
    """The probe asks the kernel which scheduler it runs."""
    stage.busy_vm(1)
    probe = "grep -c disabled /sys/kernel/sched_ext/state || true"
    text = stage.host.run(f"kvmsched trial --duration {WHOLE_S}s --probe '{probe}'",
                          timeout=900).stdout
    assert "scx backend: 6 of 6 pairs" in text and "It went from 1 to 0," in text
    assert "Verdict: better\n" in text and "Next:      kvmsched run\n" in text
    assert not stage.ask("status")["active"]


def spinner_beside_busy_vms(stage):
    for _ in range(3):
        stage.busy_vm(1)
    return stage.vm("--vcpus 2 0=ipi:1 1=busy-user"), ""


def outweighed_by_a_reservation(stage):
    stage.named_vm("db", "--vcpus 2 0-1=busy-user")
    return stage.busy_vm(2), "[vm db]\nreserve = 1.5\n"


def equal_busy_vms(stage):
    return [stage.busy_vm(1) for _ in range(4)][0], ""


@pytest.mark.long
@pytest.mark.parametrize("arrange, verdict", [(spinner_beside_busy_vms, "better"),
                                              (outweighed_by_a_reservation, "worse"),
                                              (equal_busy_vms, "no difference shown")])
def test_it_keeps_its_time_and_its_verdict_is_that_of_the_guests_work(stage, arrange, verdict):
    def uptime():
        return float(stage.host.read("/proc/uptime").split()[0])

    def work():
        stage.sleep(1.5)
        return stage.during(3, vm.progress)[0]

    vm, config = arrange(stage)
    stage.host.write("/tmp/trial.conf", config)
    usual = work()
    with kvmsched(stage.host, "--config", "/tmp/trial.conf"):
        ratio = work() / usual
    assert (ratio > 1.1, ratio < 0.9) == (verdict == "better", verdict == "worse")

    began = uptime()
    report = json.loads(stage.host.run(
        f"kvmsched trial --json --duration {WHOLE_S}s --config /tmp/trial.conf",
        timeout=900).stdout)
    assert WHOLE_S - 4 < uptime() - began < WHOLE_S + 1
    assert {entry["pid"]: entry["verdict"] for entry in report["vms"]}[vm.pid] == verdict
    assert report["verdict"] == verdict


@pytest.mark.machine(partitioned=True)
@pytest.mark.parametrize("sig", [signal.SIGINT,
                                 pytest.param(signal.SIGKILL, marks=pytest.mark.long)])
def test_it_leaves_the_host_as_it_was(stage, sig):
    def caught_in_the_act():
        """The daemon would soon let go by itself, so it is stopped."""
        if len(masks(stage, tids)[0]) > 1:
            return False
        stage.host.run(f"pkill -STOP -P {trial.pid}", check=False)
        if len(masks(stage, tids)[0]) == 1:
            return True
        stage.host.run(f"pkill -CONT -P {trial.pid}", check=False)

    tids = beside_a_pinned_vm(stage).tids
    trial = launch(stage, "kvmsched trial --backend affinity --duration 36s")
    until(caught_in_the_act, "a change")
    trial.signal(sig)
    status, _, log = trial.wait()
    if sig == signal.SIGINT:
        assert status == 1 and "interrupted" in log
    else:
        stage.host.run("pkill -CONT -x kvmsched; flock /run/kvmsched/lock true")
    assert masks(stage, tids) == [set(stage.cpus)] * 2
    stage.host.run("test ! -e /run/kvmsched/journal && ! pgrep -x -r RSD kvmsched")


@pytest.mark.long
@pytest.mark.parametrize("probe, cause", [("exit 4", "failed with status 4"),
                                          ("echo 1,5", "it was '1,5'")])
def test_a_bad_probe_ends_it(stage, probe, cause):
    stage.vm("--vcpus 1")
    status, stdout, log = stage.host.run(f"{SHORT} --backend affinity --probe '{probe}'",
                                         check=False)
    assert (status, stdout) == (1, "") and cause in log
    assert not stage.ask("status")["active"]


@pytest.mark.long
@pytest.mark.machine(partitioned=True)
def test_a_word_that_chooses_no_vm_ends_it_at_once(stage):
    beside_a_pinned_vm(stage)
    done = stage.host.run(f"{SHORT} --control --vm gold", check=False)
    assert done.status == 1 and "'tag:' in front" in done.stderr


def test_there_must_be_something_to_measure(stage):
    status, _, log = stage.host.run(SHORT, check=False)
    assert status == 1 and "no VM" in log
