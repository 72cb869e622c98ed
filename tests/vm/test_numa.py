# SPDX-License-Identifier: GPL-2.0-only
"""Pages come to their process's node, and stay where they have to."""

import re

import pytest
from support import until

from bench.scenarios.numa import node_of, pages_by_node, pages_moved
from bench.scheduler import kvmsched
from lab import GuestSpec, firmware

pytestmark = pytest.mark.machine(cpus=4, nodes=2)

HALT = b"\xf4\xeb\xfd"
BALANCING = "/proc/sys/kernel/numa_balancing"
CONFIG = "/tmp/kvmsched.conf"


def halted_vm(stage, name, mib, args, group=None):
    bios = firmware.at_reset(stage.host, f"/tmp/bios-{name}", HALT)
    vm = stage.process(
        f"exec qemu-system-x86_64 -nodefaults -display none -accel kvm -bios {bios} -m {mib} "
        f"-name {name},debug-threads=on {args}", group)
    until(lambda: stage.host.run(f"grep -q KVM /proc/{vm.pid}/task/*/comm", check=False).status == 0
          and pages_by_node(stage.host, vm.pid).total() > 256 * mib, "the VM's memory")
    return vm


def scattered_vm(stage, name, mib=64, policy="", group=None):
    vm = halted_vm(stage, name, mib, "-machine microvm,memory-backend=ram "
                   f"-object memory-backend-ram,id=ram,size={mib}M,prealloc=on{policy}", group)
    if not policy and not group:
        stage.host.run(f"strew {vm.pid} 2")
    return vm


def vm_with_nodes(stage, name, *policies):
    """Each virtual node has 40 MiB, and two vCPUs, which is all that a node of the host holds."""
    return halted_vm(stage, name, 80, "-machine q35 -smp 4 " + " ".join(
        f"-object memory-backend-ram,id=m{node},size=40M,prealloc=on{policy} "
        f"-numa node,nodeid={node},cpus={2 * node}-{2 * node + 1},memdev=m{node}"
        for node, policy in enumerate(policies)))


def nodes_of_backends(stage, vm):
    """For each virtual node, the host's nodes that hold any of its 10,240 pages."""
    counts = [{int(node): int(count) for node, count in re.findall(r" N(\d+)=(\d+)", line)}
              for line in stage.host.read(f"/proc/{vm.pid}/numa_maps").splitlines()]
    return [set(pages) for pages in reversed(counts) if sum(pages.values()) == 40 * 256]


def nodes_that_it_returns_to(stage, tid, wake="true"):
    """Where a thread runs after it has been put on each node in turn, and let go."""
    def run_on(cpus):
        stage.host.run(f"taskset -pc {','.join(map(str, cpus))} {tid} && "
                       f"for _ in 1 2 3; do {wake}; sleep 0.05; done")
        return node_of(stage.host, tid)

    nodes = set()
    for cpu in (stage.cpus[0], stage.cpus[-1]):
        run_on([cpu])
        nodes.add(run_on(stage.cpus))
    return nodes


def nodes_of_vcpus(stage, vm):
    """Of the last vCPU of each virtual node. SIGUSR1 wakes a halted vCPU of QEMU's."""
    return [nodes_that_it_returns_to(stage, vcpu["tid"], f"kill -USR1 {vcpu['tid']}")
            for vcpu in stage.seen(vm)["vcpus"][1::2]]


def numa(stage, vm):
    return (stage.seen(vm) or {}).get("numa") or {"why_not": None, "moved_bytes": 0}


def await_reason(stage, vm, words):
    """The first may be that the VM could not be examined yet, which is tried again after 30 s."""
    until(lambda: words in (numa(stage, vm)["why_not"] or ""), f"a reason with '{words}'")


def local_part(stage, vm):
    pages = pages_by_node(stage.host, vm.pid)
    return max(pages.values()) / pages.total()


def huge_kib(stage, vm):
    return int(stage.host.run(f"grep AnonHuge /proc/{vm.pid}/smaps_rollup").stdout.split()[1])


def test_pages_move_whole_unless_something_binds_them(stage):
    free, left_out = scattered_vm(stage, "free"), scattered_vm(stage, "left-out")
    bound = scattered_vm(stage, "bound", policy=",policy=interleave,host-nodes=0-1")
    huge = huge_kib(stage, free)
    assert huge > 32 * 1024
    assert [vm["remote"] for vm in stage.ask("top --interval 0.3")["vms"]] == pytest.approx(
        [0.5] * 3, abs=0.25)

    stage.host.write(CONFIG, "[vm left-out]\nopt_out = yes\n")
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: local_part(stage, free) > 0.9, "the pages to move", 30)
        await_reason(stage, bound, "policy")
        await_reason(stage, left_out, "left out")
        # They are counted when the step that moves them ends.
        until(lambda: numa(stage, free)["moved_bytes"] > 24 << 20, "the pages to be counted", 30)
    assert max(local_part(stage, vm) for vm in (bound, left_out)) < 0.7
    assert huge_kib(stage, free) >= huge


def test_each_virtual_node_runs_beside_its_memory(stage):
    bound = vm_with_nodes(stage, "bound", ",policy=bind,host-nodes=1", ",policy=bind,host-nodes=0")
    free = vm_with_nodes(stage, "free", "", "")
    stage.host.run(f"strew {free.pid} 2")
    assert {0, 1} in nodes_of_backends(stage, free)

    with kvmsched(stage.host):
        until(lambda: nodes_of_backends(stage, free) in ([{0}, {1}], [{1}, {0}])
              and numa(stage, free)["moved_bytes"] and not numa(stage, free)["moving"],
              "each virtual node to have a node of its own", 30)
        assert nodes_of_vcpus(stage, free) == nodes_of_backends(stage, free)
        assert nodes_of_vcpus(stage, bound) == [{1}, {0}]
        assert numa(stage, bound)["moved_bytes"] == 0


def scattered_process(stage, mib, group=None):
    process = stage.process(f"exec touch-pages --mib {mib} --work 50000000 --seconds 9999", group)
    until(lambda: pages_by_node(stage.host, process.pid).total() > 256 * mib, "its memory")
    stage.host.run(f"strew {process.pid} 2")
    return process


@pytest.mark.long
def test_a_container_and_its_pages_come_together(stage):
    stage.host.write(CONFIG, "[cgroup */left-out]\nopt_out = yes\n")
    with kvmsched(stage.host, "--config", CONFIG):
        # Only now, or the kernel's own balancing would gather their pages.
        large, small = scattered_process(stage, 270), scattered_process(stage, 64)
        left_out = scattered_process(stage, 270, stage.group("left-out"))
        assert local_part(stage, large) < 0.7
        until(lambda: local_part(stage, large) > 0.95, "the pages to move", 90, 1)
        stage.sleep(20)
        assert max(local_part(stage, process) for process in (small, left_out)) < 0.7
        small.kill()
        left_out.kill()
        ((node, _),) = pages_by_node(stage.host, large.pid).most_common(1)
        assert nodes_that_it_returns_to(stage, large.pid) == {node}

        stage.host.write(BALANCING, "0")
        stage.sleep(16)
        assert nodes_that_it_returns_to(stage, large.pid) == {0, 1}
    stage.host.write(BALANCING, "1")


@pytest.mark.long
@pytest.mark.parametrize("setting, options, reason", [
    ("0", [], "numa_balancing is off"), ("1", ["--disable", "numa"], "mechanism is off")])
def test_nothing_moves_if_that_is_switched_off(stage, setting, options, reason):
    stage.host.write(BALANCING, setting)
    vm = scattered_vm(stage, "web")
    with kvmsched(stage.host, *options):
        await_reason(stage, vm, reason)
        assert stage.during(8, lambda: [pages_moved(stage.host)]) == [0]
    stage.host.write(BALANCING, "1")


@pytest.mark.long
def test_a_trial_moves_nothing(stage):
    vm = scattered_vm(stage, "web")
    stage.host.run("kvmsched trial --duration 100s", timeout=600)
    assert local_part(stage, vm) < 0.7


@pytest.mark.long
def test_a_cpusets_nodes_bind(stage):
    vm = scattered_vm(stage, "web", group=stage.group(cpuset_mems=1, cpuset_cpus=1))
    with kvmsched(stage.host):
        await_reason(stage, vm, "cpuset")
    assert pages_by_node(stage.host, vm.pid)[1] > 64 * 256


@pytest.mark.long
def test_the_rate_is_bounded_and_a_vm_may_exit_in_mid_move(stage):
    large = scattered_vm(stage, "large", 1100)
    with kvmsched(stage.host) as daemon:
        before = pages_moved(stage.host)
        until(lambda: pages_moved(stage.host) > before + 1000, "the move to begin", 30, 0.01)
        assert 0 < stage.during(0.5, lambda: [pages_moved(stage.host)])[0] < 256 * 256
        assert local_part(stage, large) < 0.9
        large.kill()
        next_one = scattered_vm(stage, "next")
        until(lambda: local_part(stage, next_one) > 0.9, "the next VM's move", 30)
    assert "error" not in daemon.wait().stderr


@pytest.mark.long
def test_a_guest_may_migrate_in_mid_move(stage):
    (guest,) = stage.host.start_guests([GuestSpec("web", vcpus=1, memory_mib=384)])
    digest = guest.run("head -c 8M /dev/urandom >/tmp/a && "
                       "head -c 120M /dev/zero >/tmp/b && cksum /tmp/a").stdout
    stage.host.run(f"strew {guest.pid} 2")
    with kvmsched(stage.host):
        before = pages_moved(stage.host)
        until(lambda: pages_moved(stage.host) > before, "the move to begin", 30, 0.005)
        guest = stage.host.migrate(guest)
        assert guest.run("cksum /tmp/a").stdout == digest
        until(lambda: local_part(stage, guest) > 0.9, "the successor to be local", 60)
        guest.stop()
