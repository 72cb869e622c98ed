# SPDX-License-Identifier: GPL-2.0-only
"""top and doctor, against real KVM. Each finding is provoked, under the default scheduler."""

import json

import pytest
from support import HOG, until

from lab import GuestSpec

HALT_POLL_NS = "/sys/module/kvm/parameters/halt_poll_ns"


def doctor(stage):
    """The findings by pid and id, but for a guest's being busy, and the verdict on the backend."""
    status, stdout, _ = stage.host.run("kvmsched doctor --json --interval 2s", check=False)
    report = json.loads(stdout)
    assert status == (3 if any(not finding["meant"] for finding in report["findings"]) else 0)
    # The lab's CPUs have no cpufreq, and cgroup v1 has no pressure.
    v1 = not stage.host.run("test -e /sys/fs/cgroup/cpu/cpu.shares", check=False).status
    assert [check["id"] for check in report["unavailable"]] == ["memory-stall"] * v1 + ["low-clock"]
    losses = [finding["loss"] for finding in report["findings"] if not finding["meant"]]
    assert losses == sorted(losses, reverse=True)
    return ({(finding["pid"], finding["id"]): finding for finding in report["findings"]
             if finding["id"] != "all-vcpus-busy"},
            report["backends"][0])


def top(stage, interval="1s"):
    return {vm["pid"]: vm for vm in stage.ask(f"top --interval {interval}")["vms"]}


def test_a_healthy_host_has_no_findings(stage):
    stage.busy_vm(1)
    stage.vm("--vcpus 2 0=nap:20000")
    findings, backend = doctor(stage)
    assert findings == {} and backend["usable"]


def test_findings_about_waits_and_placement(stage):
    one, two = stage.cpus
    stacked = stage.vm(f"--vcpus 2 0=pause 1=busy --pin 0={two} --pin 1={two}")
    crowded = stage.vm(f"--vcpus 2 0=busy 1=pause --pin 0={two} --pin 1={one} --msi 0")
    stage.host.run(f"taskset -pc {two} {crowded.pid} && chrt --idle --pid 0 {crowded.pid}")
    hog = stage.hog(stage.group(cpu_weight=300), prefix=f"taskset -c {two}")
    wide = stage.vm("--vcpus 3")
    stage.host.run(f"chrt --fifo --pid 1 {wide.tids[0]}")

    findings, _ = doctor(stage)
    assert set(findings) >= {
        (stacked.pid, "pin-overlap"), (stacked.pid, "stacked-vcpus"), (crowded.pid, "spinning"),
        (crowded.pid, "contended"), (crowded.pid, "io-starved")}
    assert {name for pid, name in findings if pid == wide.pid} == {"oversized-vm", "realtime-vcpu"}
    assert findings[crowded.pid, "io-starved"]["culprit"]["pid"] == hog.pid

    hog.kill()
    crowded.kill()
    for finding in doctor(stage)[0].values():
        stage.host.run(finding["change"])
    # Once the siblings have a CPU each, their spins have nobody to wait for.
    assert set(doctor(stage)[0]) == {(wide.pid, "oversized-vm"),
                                     (stacked.pid, "needless-pause-exits")}


def test_halt_polling(stage):
    usual = stage.host.read(HALT_POLL_NS)
    stage.host.write(HALT_POLL_NS, "20000000")
    vm = stage.vm("--vcpus 1 0=nap:2000")
    findings, _ = doctor(stage)
    assert set(findings) == {(vm.pid, "halt-polling")}
    stage.host.run(findings[vm.pid, "halt-polling"]["change"])
    assert top(stage, "300ms")[vm.pid]["poll"] < 0.02
    stage.host.write(HALT_POLL_NS, usual)


@pytest.mark.parametrize("quota", [
    "cpu_max", pytest.param("cpu_cfs_quota_us",
                            marks=[pytest.mark.machine(cgroup_v1=True), pytest.mark.long])])
def test_an_ancestors_quota_is_the_culprit(stage, quota):
    ancestor = stage.group("slice", **{quota: 30000})
    vm = stage.busy_vm(1, stage.group("slice/a/vm"))
    findings, _ = doctor(stage)
    assert set(findings) == {(vm.pid, "throttled")}
    finding = findings[vm.pid, "throttled"]
    assert ancestor.endswith(finding["culprit"]["name"])
    assert (finding["culprit"]["quota_us"], finding["culprit"]["period_us"]) == (30000, 100000)
    assert finding["loss"] == pytest.approx(0.7, abs=0.1)
    stage.host.run(finding["change"])
    assert doctor(stage)[0] == {}


@pytest.mark.machine(cmdline="isolcpus=2")
def test_isolcpus(stage):
    vm = stage.vm("--vcpus 2")
    findings, backend = doctor(stage)
    assert set(findings) == {(vm.pid, "isolcpus")}
    assert not backend["usable"] and "isolcpus" in backend["reasons"][0]
    stage.host.run(findings[vm.pid, "isolcpus"]["change"])
    assert doctor(stage)[0] == {}


def test_a_starved_vcpu_does_not_read_as_zero(stage):
    cpu = stage.cpus[0]
    vm = stage.busy_vm(1, args=f"--pin 0={cpu}")
    stage.hog(vm.group, prefix=f"taskset -c {cpu} nice -n -20")
    stage.host.run(f"chrt --idle --pid 0 {vm.tids[0]}")

    def unseen_by_the_kernel():
        before = stage.schedstat(vm.tids[0])
        seen = top(stage, "500ms")[vm.pid]
        return stage.schedstat(vm.tids[0]) == before and seen

    assert until(unseen_by_the_kernel, "the vCPU to starve")["wait"] > 0.95


def test_without_debugfs_or_thread_names(stage):
    def seen():
        (found,) = json.loads(stage.host.run(
            "unshare --mount sh -c 'umount /sys/kernel/debug && "
            "kvmsched top --json --interval 100ms'").stdout)["vms"]
        return found["vcpus"][0]["tid"] and found

    vm = stage.busy_vm(1)
    found = until(seen, "the vCPU to be recognised")
    assert found["vcpus"][0]["tid"] == vm.tids[0]
    assert found["poll"] is None and "debugfs" in found["unavailable"]["poll"]


def test_emulating_qemus_with_and_without_thread_names(stage):
    qemu = "qemu-system-x86_64 -S -nodefaults -display none -machine microvm -accel tcg -smp 2"
    named = stage.process(f"exec {qemu} -name guest=a,,b,debug-threads=on")
    stage.process(f"exec unshare --pid --fork --kill-child {qemu} -name a,,b")

    def started():
        vms = top(stage, "100ms")
        return len(vms) == 2 and all(len(vm["threads"]) >= 4 for vm in vms.values()) and vms

    until(started, "both QEMUs")
    vms = top(stage, "100ms")
    assert [(vm["name"], vm["accel"], len(vm["vcpus"])) for vm in vms.values()] == [
        ("a,b", "tcg", 2)] * 2
    assert [stage.host.read(f"/proc/{vcpu['tid']}/comm")
            for vcpu in vms.pop(named.pid)["vcpus"]] == ["CPU 0/TCG\n", "CPU 1/TCG\n"]
    (unnamed,) = vms.values()
    assert unnamed["wait"] is None and "debug-threads" in unnamed["unavailable"]["wait"]


@pytest.mark.long
def test_wait_is_the_steal_time_that_a_guest_reports(stage):
    def stolen():
        """Seconds stolen from the guest's CPU 1, and seconds that it has been up."""
        lines = guest.run("cat /proc/uptime /proc/stat").stdout.splitlines()
        return int(lines[3].split()[8]) / 100, float(lines[0].split()[0])

    (guest,) = stage.host.start_guests([GuestSpec("steal", net=True)])
    tids = guest.vcpu_tids()
    guest.start(f"taskset -c 1 {HOG}")
    stage.host.run(" && ".join(f"taskset -pc {cpu} {tid}" for cpu, tid in zip(stage.cpus, tids)))
    for _ in range(2):
        stage.hog(guest.cgroup, prefix=f"taskset -c {stage.cpus[1]}")

    before = stolen()
    seen = top(stage, "3s")[guest.pid]
    steal, seconds = (late - early for early, late in zip(before, stolen()))
    guest.stop()

    vcpus = [thread for thread in seen["threads"] if thread["kind"] == "vcpu"]
    print(f"top: {vcpus[1]['wait']:.3f}; the guest: {steal / seconds:.3f}")
    assert [vcpu["tid"] for vcpu in vcpus] == tids
    assert vcpus[1]["wait"] == pytest.approx(steal / seconds, abs=0.05) and steal > seconds / 2
    assert vcpus[0]["wait"] < 0.1 and all(vcpu["poll"] is not None for vcpu in vcpus)
    assert {"main", "vhost"} <= {thread["kind"] for thread in seen["threads"]}
