# SPDX-License-Identifier: GPL-2.0-only
"""Hosts from operators' reports. All of doctor's changes are run, and must end the waiting."""

import json

import pytest
from support import until

from bench.scheduler import kvmsched
from lab import firmware

pytestmark = pytest.mark.machine(cpus=3)

HALT = b"\xf4\xeb\xfd"
# At the 5 kHz that KVM allows by default, its thread's time is too near doctor's threshold.
PIT_AT_16_KHZ = bytes.fromhex("b034e643 b04be640 b000e640")


def doctor(stage, options=""):
    status, stdout, _ = stage.host.run(f"kvmsched doctor --json --interval 1s {options}",
                                       check=False)
    return json.loads(stdout) | {"status": status}


def changes(report):
    return [finding["change"] for finding in report["findings"] if finding["change"]]


def cure(stage, *tids):
    """Returns the report, once its changes have given each of the threads most of a CPU."""
    report = doctor(stage)
    assert report["status"] == 3 and report["summary"].endswith("ends that.")
    for change in changes(report):
        stage.host.run(change.replace("renice", "busybox renice"))
    assert min(each.ran for each in stage.scheduled(tids, 1, "sleep 0.3")) > 0.8, changes(report)
    return report


def evidence(report):
    return " ".join(finding["evidence"] for finding in report["findings"])


def test_of_two_pinned_to_one_cpu_one_moves_within_its_cpuset(stage):
    vms = [stage.busy_vm(1, stage.group(cpuset_cpus="1-2"), "--pin 0=1") for _ in range(2)]
    (change,) = changes(cure(stage, *(vm.tids[0] for vm in vms)))
    assert change.startswith("taskset -pc 2 ")


def test_masks_that_leave_a_cpu_idle_are_widened(stage):
    vms = [stage.vm(f"--vcpus 2 0=busy-user {second} --pin 0=1 --pin 0=2 --pin 1=1 --pin 1=2")
           for second in ("1=busy-user", "")]
    assert "mask" in evidence(cure(stage, *vms[0].tids, vms[1].tids[0]))


def test_a_neighbour_of_the_greatest_weight_is_lowered(stage):
    vm = stage.busy_vm(1, stage.group(cpuset_cpus=1, cpu_weight=10000))
    stage.hog(stage.group(cpuset_cpus=1, cpu_weight=10000))
    cure(stage, *vm.tids)


@pytest.mark.parametrize("where", ["above", "inside"])
def test_a_neighbour_of_high_priority_is_named(stage, where):
    vm = stage.busy_vm(1, stage.group(cpuset_cpus=1))
    hog = stage.hog(vm.group, prefix="taskset -c 1 nice -n -20")
    if where == "above":
        stage.host.run(f"echo {hog.pid} >/sys/fs/cgroup/cgroup.procs && taskset -pc 1 {hog.pid}")
    cure(stage, *vm.tids)


def test_brief_processes_are_added_up_by_their_cgroup(stage):
    vm = stage.busy_vm(1, stage.group("machine/a", cpuset_cpus=1))
    service = stage.group("system/build", cpuset_cpus=1)
    for _ in range(4):
        stage.process("while :; do timeout 0.15 hog; done", service)
    assert "system/build" in evidence(cure(stage, *vm.tids))


def test_a_busy_thread_of_a_sleeping_process_is_found(stage):
    vm = stage.busy_vm(1, args="--pin 0=1")
    switch = stage.process("exec taskset -c 2 compute --threads 1 --seconds 100")
    (worker,) = until(lambda: stage.host.run(f"ls -I {switch.pid} /proc/{switch.pid}/task")
                      .stdout.split(), "its second thread")
    stage.host.run(f"taskset -pc 1 {worker}")
    assert f"thread {worker} " in evidence(cure(stage, *vm.tids))


def test_a_starved_helper_is_not_sent_outside_its_cpuset(stage):
    vm = stage.vm("--vcpus 1 --msi 0", stage.group(cpuset_cpus=2, cpu_weight=1))
    stage.hog(stage.group(cpuset_cpus=2, cpu_weight=1000))
    report = doctor(stage)
    assert "cpuset" in evidence(report) and "hog" in evidence(report)
    (change,) = changes(report)
    stage.host.run(change)
    stage.sleep(0.5)
    assert stage.scheduled([vm.pid], 1)[0].waited < 0.5


@pytest.mark.long
@pytest.mark.machine(cgroup_v1=True)
def test_the_waiting_threads_own_group_counts(stage):
    """Kata's layout."""
    vm = stage.busy_vm(1, stage.group("overhead/1", cpuset_cpus=1))
    pod = stage.group("pods/1", cpu_shares=256).replace("unified", "cpu")
    stage.host.run(f"echo {vm.tids[0]} >{pod}/tasks")
    stage.hog(stage.group("pods/2", cpuset_cpus=1))
    assert "pods/1/cpu.shares" in changes(cure(stage, *vm.tids))[0]


def test_full_cpus_get_no_change(stage):
    for _ in range(3):
        stage.busy_vm(2)
    report = doctor(stage)
    assert "too few" in report["summary"] and not changes(report)
    assert all("kvmsched capacity" in finding["advice"] for finding in report["findings"])


def test_each_victim_of_a_service_blames_the_service(stage):
    stage.vm("--vcpus 2 0-1=duty:30", stage.group("machine/db"))
    stage.vm("--vcpus 1 0=duty:30 --pin 0=1", stage.group("machine/voip"))
    backup = stage.group("system/backup.service")
    stage.group("system", cpu_weight=400)
    for _ in range(6):
        stage.hog(backup)
    waits = [finding for finding in doctor(stage)["findings"] if finding["id"] == "contended"]
    assert [finding["culprit"]["name"] for finding in waits] == ["hog", "hog"]
    assert not any("have room" in finding["advice"] for finding in waits)


def test_a_cap_at_work_and_what_is_ignored_are_no_faults(stage):
    stage.busy_vm(1, stage.group(cpu_max=50000))
    stage.named_vm("wide", "--vcpus 4")
    assert doctor(stage)["status"] == 3
    stage.host.write("/tmp/ignore.conf", "[vm wide]\nignore = oversized-vm\n")
    for options in ("--vm tinyvm", "--config /tmp/ignore.conf"):
        report = doctor(stage, options)
        assert report["status"] == 0 and report["findings"][0]["id"] == "throttled"


def test_a_healthy_daemon_is_left_alone(stage):
    stage.busy_vm(1)
    with kvmsched(stage.host):
        text = stage.host.run("kvmsched doctor --interval 0.3").stdout
    assert "scx is in use" in text and "Stop" not in text


def test_a_fall_back_to_emulation_is_found(stage):
    bios = firmware.at_reset(stage.host, "/tmp/halting-bios", HALT)
    vm = stage.process("exec setpriv --reuid=65534 qemu-system-x86_64 -nodefaults -display none "
                       f"-name a,debug-threads=on -bios {bios} -machine microvm,accel=kvm:tcg")
    until(lambda: "TCG" in stage.host.run(f"cat /proc/{vm.pid}/task/*/comm", check=False).stdout,
          "a vCPU")
    assert [finding["id"] for finding in doctor(stage)["findings"]] == ["emulated"]


def test_a_timers_thread_is_brought_under_the_quota(stage):
    def escapes():
        return [finding for finding in doctor(stage)["findings"] if finding["id"] == "escaped-work"]

    stage.host.write("/sys/module/kvm/parameters/min_timer_period_us", "50")
    bios = firmware.at_reset(stage.host, "/tmp/ticking-bios", PIT_AT_16_KHZ + HALT)
    stage.process("exec qemu-system-x86_64 -nodefaults -display none -name a,debug-threads=on "
                  f"-bios {bios} -machine pc,accel=kvm", stage.group(cpu_max=50000))
    (finding,) = until(escapes, "the finding")
    assert stage.scheduled([finding["culprit"]["pid"]], 0.5)[0].ran > 0.01
    stage.host.run(finding["change"])
    assert not escapes()
