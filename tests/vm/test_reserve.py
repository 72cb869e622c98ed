# SPDX-License-Identifier: GPL-2.0-only
"""What a section grants a VM: a floor of CPUs, and cores to itself."""

import itertools
import json

import pytest
from affinity_support import start, stop
from support import until

from bench.rig import parse_metrics
from bench.scheduler import kvmsched

CONFIG = "/tmp/kvmsched.conf"


def each_second(stage, vm, seconds):
    used = parse_metrics(stage.host.run(
        f"cputime --warmup 1 --seconds 1 --windows {seconds} {vm.pid}").stdout)
    return [used[f"used.{n}.0"] / used[f"seconds.{n}"] for n in range(seconds)]


@pytest.mark.parametrize("nr_cpus", [
    2, pytest.param(16, marks=[pytest.mark.long, pytest.mark.machine(cpus=16)])])
def test_a_floor_holds_in_every_second_whatever_the_weights(stage, nr_cpus):
    floor, width = 0.3 * nr_cpus, max(2, nr_cpus // 2)
    stage.host.write(CONFIG, f"[vm db]\nreserve = {floor}\n")
    group = stage.group(cpu_weight=1)
    db = stage.named_vm("db", f"--vcpus {width} 0-{width - 1}=busy-user", group)
    with kvmsched(stage.host, "--config", CONFIG):
        for _ in range(4 * nr_cpus // width - 1):
            stage.busy_vm(width, stage.group(cpu_weight=10000))
        until(lambda: (stage.seen(db) or {}).get("reserved"), "the reservation")
        seconds = each_second(stage, db, 4)
        assert 0.98 * floor <= min(seconds) and max(seconds) < 1.1 * floor

        stage.host.write(f"{group}/cpu.max", "20000 100000")
        assert stage.cpus_used(db.pid, seconds=1)[0] == pytest.approx(0.2, abs=0.03)


def test_the_newcomer_is_short_of_its_reservation_and_is_told_so(stage):
    stage.host.write(CONFIG, "[vm newer]\nreserve = 1\n[vm older]\nreserve = 1.2\n")
    vms = [stage.named_vm(name, "--vcpus 2 0-1=busy-user", stage.group(cpu_weight=1))
           for name in ("older", "newer")]
    with kvmsched(stage.host, "--config", CONFIG):
        hogs = stage.group(cpu_weight=10000)
        for _ in stage.cpus:
            stage.hog(hogs)
        until(lambda: len(stage.ask("status")["daemon"]["reservations"]) == 2, "the reservations")
        assert stage.cpus_used(*(vm.pid for vm in vms), hogs) == pytest.approx([1.2, 0.6, 0.2],
                                                                               abs=0.03)
        report = json.loads(stage.host.run("kvmsched doctor --json --interval 0.3",
                                           check=False).stdout)
        assert {finding["vm"] for finding in report["findings"]
                if finding["id"] == "reserve-short"} == {"newer"}
        # What is left is on the CPU of the harness, which neither VM may use.
        assert stage.ask("status")["daemon"]["free_to_reserve"] == pytest.approx(0.9, abs=0.01)


def test_a_service_has_a_floor_as_a_vm_does(stage):
    stage.host.write(CONFIG, "[service ceph-osd@*.service]\nreserve = 0.8\n")
    service = stage.group("ceph-osd@3.service", cpu_weight=1)
    for _ in range(4):
        stage.hog(service)
    stage.busy_vm(4, stage.group(cpu_weight=10000))
    with kvmsched(stage.host, "--config", CONFIG):
        (entry,) = until(lambda: stage.ask("status")["daemon"]["services"], "the service")
        assert entry["cgroup"].endswith("/ceph-osd@3.service")
        assert stage.cpus_used(service)[0] == pytest.approx(0.8, abs=0.03)


def test_the_affinity_backend_says_that_it_cannot_keep_one(stage):
    stage.host.write(CONFIG, "[vm db]\nreserve = 1\n")
    stage.named_vm("db", "--vcpus 2 0-1=busy-user")
    daemon = start(stage, f"kvmsched run --backend affinity --config {CONFIG}")
    (entry,) = until(lambda: stage.ask("status")["daemon"]["reservations"], "the reservation")
    assert (entry["reserve"], entry["reserved"]) == (1, 0)
    assert "cannot keep the reserve" in stop(daemon).stderr


def time_beside(switches, own, others):
    """For how long a thread of each set ran at once."""
    running, both = set(), 0
    for (at, tid, is_running), (then, _, _) in itertools.pairwise(switches):
        (running.add if is_running else running.discard)(tid)
        both += (then - at) * bool(running & set(own) and running & set(others))
    return both


@pytest.mark.machine(threads=2)
def test_whole_cores_keeps_others_away_and_pays_for_it(stage):
    """The two CPUs are one core."""
    stage.host.write(CONFIG, "[vm secret]\nwhole_cores = yes\n")
    secret = stage.named_vm("secret", "--vcpus 1 0=busy-user")
    other = stage.vm("--vcpus 2 0=busy-user 1=busy-user")
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: (stage.seen(secret) or {}).get("whole_cores"), "the setting")
        own, others = stage.cpus_used(secret.pid, other.pid)
        assert 2 * own + others > 1.9 and 2 * own < 1.1 * others
        switches = stage.switches(secret.tids + other.tids, 1)
        assert time_beside(switches, secret.tids, other.tids) < 0.01
