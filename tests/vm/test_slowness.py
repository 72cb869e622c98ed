# SPDX-License-Identifier: GPL-2.0-only
"""Causes of a slow VM other than waiting for a CPU, on a real kernel."""

import json
import os

import pytest
from support import Stage, until

from lab import GuestSpec, Lockstep, Machine, open_host

# Real-mode code for offset 0xff00. With a flat data segment, it writes to each page from 1 to 112
# MiB, again and again.
WALK = ("fa2e660f011641ff0f20c00c010f22c0b808008ed866bb000010006766ff036681c3001000006681fb00000007"
        "72ecebe40000000000000000ffff00000093cf000f0031ffffff")


def doctor(host):
    """The exit code, and the findings by id."""
    status, stdout, _ = host.run("kvmsched doctor --json --interval 1s", check=False, timeout=300)
    return status, {finding["id"]: finding for finding in json.loads(stdout)["findings"]}


def apply_changes(host):
    report = json.loads(host.run("kvmsched doctor --json --interval 1s", check=False).stdout)
    for finding in report["findings"]:
        host.run(finding["change"] or "true")


@pytest.mark.machine(cpus=3)
def test_interrupts_on_a_vcpus_cpu(stage):
    steering = "/sys/class/net/lo/queues/rx-0/rps_cpus"
    stage.busy_vm(1, args="--pin 0=1")
    stage.process("exec taskset -c 2 tcp-stream sink 127.0.0.1:7000 --seconds 100")
    stage.sleep(0.1)
    stage.process("exec taskset -c 3 tcp-stream send 127.0.0.1:7000")
    status, findings = doctor(stage.host)
    assert status == 0 and set(findings) == {"all-vcpus-busy"}

    stage.host.write(steering, "2")
    status, findings = doctor(stage.host)
    stage.host.write(steering, "0")
    assert status == 3 and "CPU 1" in findings["interrupts"]["culprit"]["name"]


@pytest.mark.long
@pytest.mark.machine(cpus=4, threads=2)
@pytest.mark.parametrize("second, finding", [(1, "pin-overlap"), (2, "shared-core")])
def test_busy_vms_get_a_core_each(stage, second, finding):
    vms = [stage.busy_vm(1, args=f"--pin 0={cpu}") for cpu in (1, second)]
    assert finding in doctor(stage.host)[1]
    apply_changes(stage.host)
    cpus = [stage.host.run(f"taskset -pc {vm.tids[0]}").stdout.split()[-1] for vm in vms]
    assert len({stage.host.read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
                for cpu in cpus}) == 2
    assert doctor(stage.host)[0] == 0


@pytest.mark.long
def test_unplugged_vcpus_neither_count_nor_hide_a_wait():
    with open_host(Machine(lockstep=Lockstep(), cpus=3)) as host:
        (vm,) = host.start_guests([GuestSpec("web", vcpus=1, max_vcpus=4)])
        for number, slot in enumerate(vm.qmp("query-hotpluggable-cpus")[-2::-1], 1):
            vm.qmp("device_add", driver=slot["type"], id=f"cpu{number}", **slot["props"])
        stage = Stage(host)
        stage.sleep(0.5)
        for number in (3, 2):
            vm.qmp("device_del", id=f"cpu{number}")
            until(lambda left=number: len(vm.vcpu_tids()) == left, "the guest to give up a vCPU")
        vm.start("hog")
        host.run(f"taskset -pc 1 {vm.vcpu_tids()[0]} && taskset -pc 1 {vm.vcpu_tids()[1]}")
        stage.hog(prefix="taskset -c 1")
        assert len(stage.ask("vms")["vms"][0]["vcpus"]) == 2
        assert doctor(host)[1]["contended"]["severity"] == "critical"


@pytest.mark.long
def test_a_vm_that_swaps_under_its_limit(tmp_path):
    class WithSwapDisk(Machine):
        def qemu_args(self):
            return [*super().qemu_args(), "-device", "virtio-blk-pci,drive=s,addr=0x1e,serial=swap",
                    "-drive", f"if=none,id=s,format=raw,file={disk},throttling.iops-total=2000"]

    disk = tmp_path / "swap"
    disk.write_bytes(b"")
    os.truncate(disk, 256 << 20)
    with open_host(WithSwapDisk(lockstep=Lockstep())) as host:
        host.run("d=/dev/$(grep -l swap /sys/block/vd*/serial | cut -d/ -f4); "
                 "mkswap $d && swapon $d")
        for parent in ("", "/lab"):
            host.write(f"/sys/fs/cgroup{parent}/cgroup.subtree_control", "+memory")
        group = host.cgroup("db", memory_max="80M")
        code = "".join(f"\\x{byte:02x}" for byte in bytes.fromhex(WALK.ljust(480, "0") + "e90dff"))
        host.run(f"truncate -s 65280 /tmp/rom; printf '{code}' >>/tmp/rom; "
                 "truncate -s 64K /tmp/rom")
        (vm,) = host.start_guests([GuestSpec("db", vcpus=1, memory_mib=128, firmware="/tmp/rom")])
        host.clock.sleep(1)
        status, findings = doctor(host)
        assert status == 3 and group.endswith(findings["memory-stall"]["culprit"]["name"])

        # Its pages stay in swap, but it no longer asks for them.
        vm.qmp("stop")
        assert int(host.read(f"{group}/memory.swap.current")) > 16 << 20
        assert doctor(host) == (0, {})


@pytest.mark.long
def test_a_node_without_memory_has_none_that_is_remote():
    class WithoutMemoryOnNode1(Machine):
        def _numa_args(self):
            return (f"-object memory-backend-ram,id=r,size={self.memory_mib}M "
                    "-numa node,nodeid=0,memdev=r -numa node,nodeid=1 "
                    "-numa cpu,node-id=0,socket-id=0 -numa cpu,node-id=1,socket-id=1").split()

    with open_host(WithoutMemoryOnNode1(lockstep=Lockstep(), cpus=4, nodes=2)) as host:
        stage = Stage(host)
        stage.busy_vm(2, stage.group(cpuset_cpus="3-4"))
        assert stage.ask("top --interval 0.3")["vms"][0]["remote"] == 0
        assert doctor(host)[0] == 0
