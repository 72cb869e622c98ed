# SPDX-License-Identifier: GPL-2.0-only
"""The idle hint: the page as docs/internals.md specifies it, and a real guest that acts on it."""

import dataclasses
import re
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from support import until

from bench.hint import load_drivers, show, with_hint_device
from bench.scheduler import kvmsched
from lab import GuestSpec

RUNNING, READY, WAITING, THROTTLED, CONTENDED = 1, 2, 3, 4, 8
PATIENCE_S = 20
DAX, UUID = "/sys/bus/dax/devices", "6b766d73-6368-4564-a068-696e74000001"


class Page:
    """A hint file, read on the host."""

    def __init__(self, stage, name):
        self.host, self.name, self.path = stage.host, name, f"/run/kvmsched/hints/{name}"
        self.opened = f"9<>{self.path}"  # All that a VMM has to do.
        self.create()

    def create(self):
        self.host.run(f"kvmsched hint {self.name}")

    def read(self):
        data = bytes.fromhex(self.host.run(f"od -An -v -tx1 -j65536 -N128 {self.path}").stdout)
        magic, version, heartbeat, *slots = struct.unpack("<8sII48x32H", data)
        return (magic, version), heartbeat, [(slot >> 4, slot & 15) for slot in slots if slot]

    def shows(self, *choices):
        until(lambda: (page := self.read())[0] == (b"kvmshint", 1) and page[2] in choices,
              f"the page to show {choices[0]}", PATIENCE_S)

    def beats(self):
        before = self.read()[1]
        self.host.clock.sleep(0.02)
        return self.read()[1] != before


def test_states_follow_the_host(stage, scheduler):
    page, (first, second) = Page(stage, "states"), stage.cpus
    vm = stage.vm(f"--vcpus 2 --id-stride 6 --pin 0={first} --pin 1={second} 0=busy-user "
                  + page.opened)
    page.shows([(0, RUNNING), (6, READY)])

    hog = stage.hog(prefix=f"taskset -c {second}")
    page.shows([(0, RUNNING), (6, READY | CONTENDED)])
    stage.host.run(f"taskset -pc {first} {hog.pid}")
    page.shows([(0, RUNNING | CONTENDED), (6, READY)])
    page.shows([(0, WAITING), (6, READY)])

    # A sibling has its own CPU, but it may use another.
    stage.host.run(f"taskset -pc {first} {vm.tids[1]}")
    hog.kill()
    page.shows([(0, RUNNING), (6, WAITING)])
    stage.host.run(f"taskset -pc {first},{second} {vm.tids[1]}")
    page.shows([(0, RUNNING), (6, READY)])

    stage.host.write(f"{vm.group}/cpu.max", "10000 100000")
    page.shows(*([(0, THROTTLED), (6, state)] for state in (READY, THROTTLED)))


def test_a_ruined_file_harms_nobody_else(stage, scheduler):
    ruined, sound = Page(stage, "ruined"), Page(stage, "sound")
    pins = [f"--pin 0={cpu}" for cpu in stage.cpus]
    vms = [stage.busy_vm(1, args=f"{pins[0]} {ruined.opened}"),
           stage.vm(f"--vcpus 2 --id-stride 3 {pins[1]} 0=busy-user {sound.opened}")]
    ruined.shows([(0, RUNNING)])

    stage.host.run(f"truncate -s 0 {ruined.path}")
    sound.shows([(0, RUNNING), (3, READY | CONTENDED)])
    assert sound.beats()
    ruined.create()
    ruined.shows([(0, RUNNING)])

    stage.host.run(f"rm {ruined.path}")
    ruined.create()  # Another file under the same name, which the VM does not have.
    assert stage.shares(*vms, warmup=0.5, seconds=1) == pytest.approx([0.5, 0.5], abs=0.1)
    assert sound.beats() and not ruined.beats()


def test_a_file_that_two_vms_have_is_served_to_neither(stage, scheduler):
    page = Page(stage, "cloned")
    stage.busy_vm(1, args=page.opened)
    until(page.beats, "the first VM to be served", PATIENCE_S)
    clone = stage.busy_vm(1, args=page.opened)
    until(lambda: not page.beats(), "the hint to be withdrawn", PATIENCE_S)
    assert not page.beats()
    clone.kill()
    until(page.beats, "the first VM to be served again", PATIENCE_S)


def test_the_guest_scheduler_obeys_the_page(stage):
    """On the lab's host itself, with a made-up device: far quicker than in a real guest."""
    host, cpus = stage.host, stage.cpus
    host.run(f"mount -t tmpfs none /sys/bus && mkdir -p {DAX}/dax9.0 && echo {UUID} >{DAX}/uuid && "
             "truncate -s 4K /run/page && ln -sf /run/page /dev/dax9.0")
    ids = [int(n) for n in re.findall(r"initial apicid\s*: (\d+)", host.read("/proc/cpuinfo"))]

    @contextmanager
    def states(*each):
        job = host.start("fake-hints /run/page "
                         + " ".join(str(ids[cpu] << 4 | state) for cpu, state in zip(cpus, each)))
        yield
        job.signal(signal.SIGKILL)
        job.wait()

    def busy():
        idle = stage.cpus_used(*(f"idle:{cpu}" for cpu in cpus), warmup=0, seconds=0.5)
        return [1 - part for part in idle]

    def leaves(place):
        until(lambda: (used := busy())[place] < 0.3 * used[1 - place], "work to move", PATIENCE_S)

    with kvmsched(host, command="guest"):
        for load, bad in (("compute --threads 1", RUNNING | CONTENDED),
                          ("wakeups --work 50000 --nap 0.003", WAITING)):
            process = stage.process(f"exec {load} --seconds 1e6")
            with states(bad, READY):
                leaves(0)
            with states(READY, bad):
                leaves(1)
            if bad == WAITING:  # The page still says so, but has gone stale.
                until(lambda: min(used := busy()) > 0.5 * max(used), "both in use", PATIENCE_S)
            process.kill()

        # A vCPU that would share its CPU gets even short work at once.
        with states(RUNNING, READY | CONTENDED):
            process = stage.process("exec wakeups --work 50000 --nap 0.003 --seconds 1e6")
            until(lambda: min(used := busy()) > 0.5 * max(used), "both in use", PATIENCE_S)
            process.kill()

        # A vCPU that would wait is still better than none.
        with states(RUNNING, WAITING):
            stage.process("exec compute --threads 2 --seconds 1e6")
            until(lambda: min(busy()) > 0.8, "busy threads to spread", PATIENCE_S)
    host.run("umount /sys/bus && rm /dev/dax9.0")


def test_a_machine_without_the_device_is_told_so(stage):
    status, _, log = stage.host.run("kvmsched guest --show", check=False)
    assert status == 1 and "no hint device" in log


class HintedGuest:
    """Two vCPUs, each pinned to a CPU, and a hog that takes one of those or the other."""

    OTHER_DEVICE = "/run/other-nvdimm"

    def __init__(self, stage):
        self.stage, host = stage, stage.host
        host.run(f"yes precious | head -c 2M >{self.OTHER_DEVICE}")
        spec = with_hint_device(host, GuestSpec("hinted"))
        (self.guest,) = host.start_guests([dataclasses.replace(spec, qemu_args=[
            *spec.qemu_args, "-m", "slots=2", "-device", "nvdimm,memdev=other", "-object",
            f"memory-backend-file,id=other,share=on,size=2M,mem-path={self.OTHER_DEVICE}"])])
        load_drivers(self.guest)
        self.tids = self.guest.vcpu_tids()
        for tid, cpu in zip(self.tids, stage.cpus):
            host.run(f"taskset -pc {cpu} {tid}")
        self.hog = stage.hog()
        self.hog.job.signal(signal.SIGSTOP)

    def take_cpu_of(self, vcpu):
        self.stage.host.run(f"taskset -pc {self.stage.cpus[vcpu]} {self.hog.pid}")
        self.hog.job.signal(signal.SIGCONT)

    def part_on(self, vcpu):
        ran = [vcpu.ran for vcpu in self.stage.scheduled(self.tids, 0.7)]
        return ran[vcpu] / sum(ran)

    def work_avoids_the_hog(self, command):
        job = self.guest.start(f"{command} --seconds 1e6")
        for taken in (0, 1, 0):
            self.take_cpu_of(taken)
            until(lambda: self.part_on(taken) < 0.2, f"{command} to leave vCPU {taken}", PATIENCE_S)
        job.signal(signal.SIGKILL)
        self.hog.job.signal(signal.SIGSTOP)


def load_both(host, guest, stack):
    with ThreadPoolExecutor() as threads:
        loading = threads.submit(stack.enter_context, kvmsched(guest, command="guest"))
        stack.enter_context(kvmsched(host))
        loading.result()


@pytest.mark.long
def test_a_guest_moves_its_work_and_either_side_can_restart(stage):
    rig = HintedGuest(stage)
    host, guest = stage.host, rig.guest
    assert not show(guest)["live"]

    with kvmsched(guest, command="guest"):
        with kvmsched(host):
            until(lambda: show(guest)["live"], "the heartbeat", PATIENCE_S)
            rig.work_avoids_the_hog("compute --threads 1")
            rig.take_cpu_of(1)
            until(lambda: "1    1 would run at once, while others wait" in guest.run(
                "taskset -c 0 kvmsched guest --show").stdout, "the guest to see it", PATIENCE_S)

        assert not show(guest)["live"]
        rig.hog.job.signal(signal.SIGSTOP)

    with ExitStack() as stack:
        load_both(host, guest, stack)
        guest.run(f"scribble --seconds 1 /dev/{show(guest)['device']}")
        until(lambda: show(guest)["live"], "the page to heal", PATIENCE_S)
        rig.work_avoids_the_hog("compute --threads 1")

    guest.stop()
    host.run(f"yes precious | head -c 2M | busybox cmp - {rig.OTHER_DEVICE}")
