# SPDX-License-Identifier: GPL-2.0-only
"""Proxmox's cgroups and command lines, with a container beside the VMs. It is not installed."""

import json
import signal

import pytest
from support import until

from bench.scheduler import kvmsched

CGROUPS = "/sys/fs/cgroup"


@pytest.fixture
def enter(stage):
    """Starts a command in a group at the top of the hierarchy, on the guests' CPUs."""
    def start(group, command, **files):
        top, *below = group.split("/")
        stage.host.run(f"cd {CGROUPS} && mkdir -p {group} && echo 1-2 >{top}/cpuset.cpus && "
                       f"echo +cpu >{top}/cgroup.subtree_control")
        for name, value in files.items():
            stage.host.write(f"{CGROUPS}/{top}/{below[0]}/{name.replace('_', '.')}", str(value))
        jobs.append(stage.host.start(f"echo $$ >{CGROUPS}/{group}/cgroup.procs && "
                                     f"exec taskset -c 1-2 {command}"))
        return jobs[-1]

    jobs = []
    yield start
    for job in jobs:
        job.signal(signal.SIGKILL)
        job.wait()
    stage.host.run(f"find {CGROUPS}/{{qemu.slice,lxc}} -depth -type d -exec rmdir {{}} +")


def test_cpuunits_cpulimit_affinity_and_vmid(stage, enter):
    def qm_start(vmid, name, **settings):
        """Debian's QEMU lacks the option -id, so tinyvm takes its place."""
        return enter(
            f"qemu.slice/{vmid}.scope",
            "taskset --cpu-list --all-tasks 1 bash -c 'exec -a /usr/bin/kvm tinyvm --vcpus 1 "
            f"0=busy-user -- -id {vmid} -name {name},debug-threads=on -no-shutdown -chardev "
            f"socket,id=qmp,path=/var/run/qemu-server/{vmid}.qmp,server=on,wait=off -pidfile "
            f"/var/run/qemu-server/{vmid}.pid -daemonize -smp 1,sockets=1,cores=1,maxcpus=1 "
            "-nodefaults -cpu host,+kvm_pv_eoi,+kvm_pv_unhalt -m 2048 -machine type=pc+pve0'",
            **settings)

    vms = [qm_start(100, "web", cpu_weight=100), qm_start(101, "db", cpu_weight=300),
           qm_start(102, "web", cpu_weight=1000, cpu_max="10000 100000")]
    container = enter("lxc/200/ns", "taskset -c 1 hog")
    pids = [job.pid for job in (*vms, container)]
    stage.host.write("/tmp/pve.conf", "share_by = vm\n")
    with kvmsched(stage.host, "--config", "/tmp/pve.conf") as daemon:
        until(lambda: all(map(stage.seen, vms)), "the VMs")
        assert stage.cpus_used(*pids) == pytest.approx([0.1, 0.3, 0.1, 0.5], abs=0.02)
        assert [(vm["manager"], vm["id"]) for vm in stage.ask("vms")["vms"]] == [
            ("proxmox", str(vmid)) for vmid in (100, 101, 102)]
        report = json.loads(stage.host.run("kvmsched doctor --json --interval 1 --vm db",
                                           check=False).stdout)
        assert "qm set 101 --affinity 2" in "".join(each["change"] for each in report["findings"])

        stage.host.write("/tmp/pve.conf", "share_by = vm\n[vmid 100]\nreserve = 0.6\n")
        daemon.signal(signal.SIGHUP)
        assert stage.cpus_used(*pids, warmup=1.5)[0] == pytest.approx(0.6, abs=0.02)


@pytest.mark.long
def test_a_vmid_is_not_captured_by_a_later_name(stage, enter):
    def qm_start(vmid, name):
        job = enter(f"qemu.slice/{vmid}.scope",
                    "bash -c 'exec -a /usr/bin/kvm tinyvm --vcpus 1 0=busy-user -- "
                    f"-id {vmid} -name {name}'")
        until(lambda: stage.seen(job), "the VM")

    def chosen():
        return [vm["vmid"] for vm in stage.ask("vms")["vms"] if not vm["opted_out"]]

    stage.host.run(f"mkdir -p {CGROUPS}/lxc")
    with kvmsched(stage.host, "--vm", "107", "--vm", "mail"):
        qm_start(107, "web")
        until(lambda: chosen() == [107], "the VMID to be chosen")
        qm_start(108, "107")
        qm_start(109, "mail")
        until(lambda: 109 in chosen(), "the name to be chosen")
        assert chosen() == [107, 109]
        assert "web [VMID 107]" in stage.host.run("kvmsched vms --vm vmid:107").stdout
