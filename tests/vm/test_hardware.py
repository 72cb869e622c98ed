# SPDX-License-Identifier: GPL-2.0-only
"""NUMA nodes and clock speed, as far as an emulator has them."""

import re

import pytest
from support import until

from bench.scheduler import kvmsched

# At the reset vector, 16 bytes before the end, a jump to itself.
BUSY_BIOS = r"{ head -c 65520 /dev/zero; printf '\xeb\xfe'; head -c 14 /dev/zero; } >/tmp/bios"
CPUFREQ = "/sys/devices/system/cpu/cpufreq"
TRACING = "/sys/kernel/tracing"

pytestmark = pytest.mark.machine(nodes=2)


def start_vm_with_memory_on(stage, node):
    stage.host.run(BUSY_BIOS)
    vm = stage.process(
        "exec qemu-system-x86_64 -nodefaults -display none -accel kvm -bios /tmp/bios -m 64 "
        "-name numa,debug-threads=on -machine microvm,memory-backend=ram -object "
        f"memory-backend-ram,id=ram,size=64M,prealloc=on,policy=bind,host-nodes={node}")
    return until(lambda: stage.seen(vm), "the scheduler to find the VM")["vcpus"][0]["tid"]


def cpu_of(stage, tid):
    return int(stage.host.read(f"/proc/{tid}/stat").rpartition(")")[2].split()[36])


def performance_targets(stage, cpu, command):
    """Those that are set for a CPU while a command runs, and a moment longer."""
    trace = stage.host.run(
        f"cd {TRACING} && echo >trace && echo 1 >tracing_on && {command}; sleep 0.3; "
        "echo 0 >tracing_on; cat trace").stdout
    return [int(target) for target in re.findall(rf" cpu={cpu} target=(\d+)", trace)]


def test_a_vm_runs_near_its_memory_unless_a_cpu_would_idle(stage, scheduler):
    """Each node has one of the two CPUs."""
    for node, (home, away) in enumerate([stage.cpus, stage.cpus[::-1]]):
        tid = start_vm_with_memory_on(stage, node)
        stage.place({tid: away})
        until(lambda: cpu_of(stage, tid) == home, "the vCPU to go home", 20)

        hog = stage.hog(prefix=f"taskset -c {home}")
        assert stage.cpus_used(f"idle:{away}", warmup=0.3, seconds=0.7)[0] < 0.1
        hog.kill()
        until(lambda: cpu_of(stage, tid) == home, "the vCPU to go home again", 20)
        stage.clear()


def test_the_clock_follows_the_load(stage):
    """The emulator scales no clock, so we pretend that it does and watch what is asked for."""
    host, cpu = stage.host, stage.cpus[0]
    host.run(f"mount -t tmpfs none {CPUFREQ} && mkdir {CPUFREQ}/policy0 && cd {TRACING} && "
             "echo 'p:speed scx_bpf_cpuperf_set cpu=$arg1:s32 target=$arg2:u32' >kprobe_events && "
             "echo 1 >events/kprobes/speed/enable")
    with kvmsched(host):
        busy = performance_targets(stage, cpu, f"taskset -c {cpu} compute --threads 1 --seconds .5")
        light = performance_targets(
            stage, cpu, f"taskset -c {cpu} wakeups --threads 1 --work 1000 --nap .01 --seconds .7")
    host.run(f"umount {CPUFREQ} && echo 0 >{TRACING}/events/kprobes/speed/enable")
    assert busy.count(1024) > len(busy) / 2 and busy[-1] <= 128
    assert 0 < sorted(light)[len(light) // 2] < 512
