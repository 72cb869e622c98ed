# SPDX-License-Identifier: GPL-2.0-only
"""Kinds of VM that a hoster sells: spare, limited and burstable ones."""

import json

import pytest
from support import absences, until

from bench.scheduler import kvmsched

CONFIG = "/tmp/kvmsched.conf"
BUSY = "--vcpus 2 0-1=busy-user"


def setting(stage, vm, name):
    return until(lambda: (stage.seen(vm) or {}).get(name), f"the VM's {name}")


def test_spare_vms_take_what_is_left_by_weight_and_never_stall(stage):
    stage.host.write(CONFIG, "[vm spare*]\nclass = spare\n")
    light, heavy = (stage.named_vm(f"spare{weight}", BUSY, stage.group(cpu_weight=weight))
                    for weight in (2000, 6000))
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: [setting(stage, vm, "class") for vm in (light, heavy)] == ["spare"] * 2,
              "the class")
        first = stage.busy_vm(1, stage.group(cpu_weight=1))
        assert stage.cpus_used(first.pid, light.pid, heavy.pid) == pytest.approx([1, 0.25, 0.75],
                                                                                 abs=0.04)
        second = stage.busy_vm(1, stage.group(cpu_weight=1))
        assert sum(stage.cpus_used(first.pid, second.pid, seconds=1)) > 1.95
        waits = absences(stage.switches(light.tids[:1], 1.5), light.tids[0])
        assert waits and max(waits) < 0.5
        report = json.loads(stage.host.run("kvmsched doctor --json --interval 0.3",
                                           check=False).stdout)
        assert not [each for each in report["findings"] if (each["vm"] or "").startswith("spare")]
        assert stage.ask("status")["daemon"]["ejections"] == 0


@pytest.mark.machine(threads=2)
def test_a_spare_vm_leaves_the_whole_core(stage):
    """The two CPUs are one core."""
    stage.host.write(CONFIG, "[vm cheap]\nclass = spare\n")
    cheap = stage.named_vm("cheap", BUSY)
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: setting(stage, cheap, "class") == "spare", "the class")
        # Both threads come back after each brief run of another task.
        stage.process(f"exec taskset -c {stage.cpus[0]} wakeups --threads 1 --work 1 --nap .01 "
                      "--seconds 1e6")
        assert stage.cpus_used(cheap.pid, seconds=1)[0] > 1.95
        stage.busy_vm(1)
        assert stage.cpus_used(cheap.pid, seconds=1)[0] < 0.02


def test_a_limit_holds_on_an_empty_host_and_changes_no_cgroup(stage):
    stage.host.write(CONFIG, "[vm capped]\nlimit = 30%\nreserve = all\n")
    group = stage.group()
    vm = stage.named_vm("capped", BUSY, group)
    with kvmsched(stage.host, "--config", CONFIG):
        assert setting(stage, vm, "limit") == setting(stage, vm, "reserved") == pytest.approx(
            0.6, abs=0.01)
        assert stage.cpus_used(vm.pid)[0] == pytest.approx(0.6, abs=0.02)
        assert stage.host.read(f"{group}/cpu.max").startswith("max")

        stage.host.write(CONFIG, "")
        stage.host.run("kvmsched reload")
        assert stage.cpus_used(vm.pid, seconds=0.5)[0] > 1.9


def test_credit_runs_out_and_stays_spent_after_restarts(stage):
    def daemon():
        return kvmsched(stage.host, "--config", CONFIG)

    stage.host.run("rm -f /run/kvmsched/credit.json")
    stage.host.write(CONFIG, "[vm vps]\nbaseline = 25%\ncredit = 5s\n")
    with daemon():
        vm = stage.named_vm("vps", BUSY)
        other = stage.busy_vm(2)
        assert not setting(stage, vm, "credit")["spent"]
        assert stage.cpus_used(vm.pid, warmup=0.2, seconds=1)[0] == pytest.approx(1, abs=0.05)
        other.kill()
        until(lambda: setting(stage, vm, "credit")["spent"], "the credit to run out")
        assert stage.cpus_used(vm.pid, warmup=0.2, seconds=0.5)[0] > 1.9
        stage.busy_vm(2)
        assert stage.cpus_used(vm.pid, warmup=1)[0] == pytest.approx(0.5, abs=0.04)
    stage.clear()

    stage.host.write(CONFIG, "[vm vps]\nbaseline = 25%\ncredit = 5s\nwhen_spent = limit\n")
    vm = stage.named_vm("vps", BUSY)
    with daemon():
        assert setting(stage, vm, "credit")["balance_seconds"] < 2
        until(lambda: setting(stage, vm, "credit")["spent"], "the rest to run out")
        assert stage.cpus_used(vm.pid)[0] == pytest.approx(0.5, abs=0.03)
