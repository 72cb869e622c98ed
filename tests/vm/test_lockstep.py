# SPDX-License-Identifier: GPL-2.0-only
"""The instrument: does lockstep time behave as docs/lab.md says?"""

import os
import re
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

import pytest
from scipy.stats import ttest_ind

from bench import mixes, sharing
from bench.rig import Rig, finish
from lab import GuestSpec, Lockstep, trace

WIDE = pytest.mark.machine(cpus=8, threads=2, caches=2)
REAL_WORK = "awk 'BEGIN { for (n = 0; n < 1000000; n++) sum += n }'"
PAUSE_S = 25e-9


def seconds_for(stage, command, cpus):
    """Until a copy on each of the CPUs has ended."""
    copies = "".join(f"taskset -c {cpu} {command} & " for cpu in cpus)
    return float(stage.process(f"TIMEFORMAT=%R; time {{ {copies}wait; }}").job.wait().stderr)


def burn_rate(stage, cpus):
    jobs = [stage.process(f"exec taskset -c {cpu} compute --threads 1 --warmup 0.5 --seconds 0.5 "
                          "--linger 1").job for cpu in cpus]
    return sum([finish(job)["rate"] for job in jobs])


def test_time_is_the_same_beside_a_busy_neighbour(stage):
    def measure():
        return seconds_for(stage, REAL_WORK, stage.cpus)

    measure()  # Reads the programs from disk.
    quiet = measure()
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    (emulator,) = (pid for pid in children if "qemu" in Path(f"/proc/{pid}/comm").read_text())
    allowed = os.sched_getaffinity(0)
    with ExitStack() as stack:
        subprocess.run(["taskset", "-apc", str(min(allowed)), emulator], check=True)
        stack.callback(subprocess.run, ["taskset", "-apc", ",".join(map(str, allowed)), emulator])
        for _ in range(3):
            hog = stack.enter_context(
                subprocess.Popen(["taskset", "-c", str(min(allowed)), "sha1sum", "/dev/zero"]))
            stack.callback(hog.kill)
        assert measure() == pytest.approx(quiet, rel=0.02)


@WIDE
def test_n_cpus_do_n_times_the_work(stage):
    cores = stage.cpus[::2]
    seconds_for(stage, REAL_WORK, cores[:1])
    assert seconds_for(stage, REAL_WORK, cores) == pytest.approx(
        seconds_for(stage, REAL_WORK, cores[:1]), rel=0.03)
    one = burn_rate(stage, cores[:1])
    assert one == pytest.approx(10_000, rel=0.01), "a step is 100 us"
    assert burn_rate(stage, cores) == pytest.approx(len(cores) * one, rel=0.005)


@pytest.mark.parametrize("part", [
    pytest.param(0.6, marks=WIDE),
    pytest.param(0.8, marks=[pytest.mark.long,
                             pytest.mark.machine(threads=2, lockstep=Lockstep(smt_part=0.8))])])
def test_a_busy_sibling_leaves_a_cpu_its_part(stage, part):
    core = stage.cpus[:2]
    assert burn_rate(stage, core) / burn_rate(stage, core[:1]) == pytest.approx(2 * part, rel=0.01)
    seconds_for(stage, REAL_WORK, core[:1])
    assert seconds_for(stage, REAL_WORK, core[:1]) / seconds_for(stage, REAL_WORK, core) == (
        pytest.approx(part, rel=0.03))


def stays_in_the_guest(stage, vm, command="sleep 0.05"):
    """How long each lasted, and why it ended."""
    own = f"common_pid == {vm.tids[0]}"
    with trace.instance(stage.host, {"kvm/kvm_entry": own, "kvm/kvm_exit": own}) as path:
        events = trace.record(stage.host, path, command)
    return [(float(left) - float(entered), reason) for entered, left, reason in re.findall(
        r"(\d+\.\d+): kvm_entry: .*\n.* (\d+\.\d+): kvm_exit: .*?reason (\w+)", events)]


@pytest.mark.machine(cmdline="kvm_amd.pause_filter_count=8000 kvm_amd.pause_filter_count_grow=0",
                     lockstep=Lockstep(exit_ns=20_000))
def test_the_pause_filter_exits_after_its_count_and_exits_cost_what_is_set(stage):
    spinner, burner = stage.vm("--vcpus 1 0=pause"), stage.busy_vm(1)
    spins = [length for length, reason in stays_in_the_guest(stage, spinner) if reason == "pause"]
    # The loop's own three instructions add 3%.
    expected = 8000 * PAUSE_S * 1.03 + 20e-6
    assert len(spins) > 100 and expected - 4e-6 < min(spins) < fmean(spins) < expected + 6e-6
    assert {reason for _, reason in stays_in_the_guest(stage, burner)} == {"interrupt"}


# CPUs 1 and 2 share a core, 1 to 4 a cache, and 1 to 8 a node.
FAR = {"cpus": 16, "threads": 2, "caches": 4, "nodes": 2, "distances": ((10, 21), (32, 10)),
       "cmdline": "kvm_amd.pause_filter_count_grow=0"}
NR_MOVES = 10
BURST_US = 100
JITTER_US = 6  # The clock has steps of 2 us, and a tick adds an exit to some bursts.


def to_and_fro(vm, there):
    """A command that makes NR_MOVES moves from CPU 1, and leaves time to pay for each."""
    return " && ".join(f"taskset -pc {cpu} {vm.tids[0]} >/dev/null && sleep 0.015"
                       for cpu in [there, 1] * (NR_MOVES // 2))


def bursts_us(stage, vm, there):
    """The time in the guest from each halt to the next."""
    bursts = [0]
    for length, reason in stays_in_the_guest(stage, vm, to_and_fro(vm, there)):
        bursts[-1] += 1e6 * length
        bursts += [0] * (reason == "hlt")
    return bursts[1:-1]


@pytest.mark.machine(**FAR)
class TestMoves:
    @pytest.mark.parametrize("factor", [1, *(pytest.param(factor, marks=[
        pytest.mark.long, pytest.mark.machine(**FAR, lockstep=Lockstep(move_factor=factor))])
        for factor in (0, 2))])
    def test_a_vcpu_runs_at_half_speed_until_it_has_lost_the_price(self, stage, factor):
        vm = stage.vm(f"--vcpus 1 --pin 0=1 0=work:{BURST_US}:1000")
        stage.sleep(0.05)
        usual = fmean(bursts_us(stage, vm, 1))
        assert usual == pytest.approx(BURST_US, abs=10), "staying costs nothing"
        for there, price in ((2, 10), (3, 50), (5, 150), (9, 300)):
            losses = [burst - usual for burst in bursts_us(stage, vm, there)]
            lost = sum(loss for loss in losses if loss > JITTER_US) / NR_MOVES
            assert lost == pytest.approx(factor * price, abs=4, rel=0.03)
            # Not the largest loss: a tick may fall into the same burst as a move.
            assert median(sorted(losses)[-NR_MOVES:]) == pytest.approx(
                min(factor * price, BURST_US), abs=JITTER_US)

    def test_the_emulator_adds_up_what_moves_cost(self, stage):
        def lost_us(meanwhile):
            return 1e6 * finish(stage.host.start(
                f"{{ sleep 0.05; {meanwhile}; }} & cputime --seconds 0.6 moves; wait"))["used.0.0"]

        vm = stage.vm(f"--vcpus 1 --pin 0=1 0=work:{BURST_US}:1000")
        stage.sleep(0.05)
        assert lost_us("true") == 0
        assert lost_us(to_and_fro(vm, 5)) == pytest.approx(NR_MOVES * 150, abs=2)

    def test_taking_turns_on_one_cpu_costs_the_least_price(self, stage):
        vm = stage.vm(f"--vcpus 1 --pin 0=1 0=work:{BURST_US}:1000")
        stage.sleep(0.05)
        usual = median(bursts_us(stage, vm, 1))
        stage.vm("--vcpus 1 --pin 0=1 0=nap:400")
        assert median(bursts_us(stage, vm, 1)) - usual == pytest.approx(10, abs=3)

    def test_emulated_instructions_pay_as_burns_do(self, stage):
        vm = stage.vm("--vcpus 1 --pin 0=1 0=pause")
        spins = [length for length, reason in stays_in_the_guest(stage, vm, to_and_fro(vm, 9))
                 if reason == "pause"]
        usual = median(spins)
        assert max(spins) - usual == pytest.approx(min(usual, 300e-6), abs=8e-6)

    def test_the_kernel_sees_the_distances(self, stage):
        assert stage.host.run("cat /sys/devices/system/node/node*/distance").stdout == (
            "10 21\n32 10\n")


@WIDE
class TestWithAGuest:
    @pytest.fixture
    def rig(self, stage):
        rig = Rig(stage.host, [GuestSpec("measured", vcpus=4, cgroup=stage.group())], 0.4, {})
        yield rig
        rig.guests[0].stop()
        for neighbour in rig.neighbours:
            neighbour.process.kill()

    def check_steal_time_is_the_hosts_run_delay(self, stage, rig):
        def seconds():
            return (int(guest.run("grep ^cpu1 /proc/stat").stdout.split()[8]) / 100,
                    stage.schedstat(tid)[1])

        guest, tid = rig.guests[0], rig.tids[0][1]
        load = guest.start("exec taskset -c 1 compute --threads 1 --seconds 1e6")
        stage.host.run(f"taskset -pc {stage.cpus[0]} {tid}")
        before = seconds()  # Its two reads are some time apart, so neither figure may be growing.
        rival = stage.busy_vm(1, args=f"--pin 0={stage.cpus[0]}")
        stage.sleep(4)
        rival.kill()
        stolen, waited = (late - early for early, late in zip(before, seconds()))
        load.signal(signal.SIGKILL)
        rig.unpin()
        assert waited > 1 and stolen == pytest.approx(waited, rel=0.02, abs=0.03)

    def check_the_default_against_itself_gives_one(self, rig):
        def rate(mix, seed):
            rig.rng.seed(seed)
            return sharing.measure("compute", sharing.fixed(mixes.parse(mix)), rig)["rate"]

        # Unpinned, the vCPUs start on two cores, and the default spreads them in its own time.
        rig.pinning = lambda position, _: 2 * position
        # The first sample comes moments after the guest's boot, and may be short of the others.
        _, second, best = sorted(rate("", seed) for seed in range(3))
        rig.unpin()
        assert second == pytest.approx(best, rel=0.005)
        # Its placement sticks, so that single samples differ by up to a quarter.
        rates = [rate("4 3 2 2 1", seed) for seed in range(12)]
        assert ttest_ind(rates[::2], rates[1::2]).pvalue > 0.001

    def test_steal_time_and_the_default_against_itself(self, stage, rig):
        self.check_the_default_against_itself_gives_one(rig)
        # Last, as a guest avoids a vCPU for a while after its time was stolen.
        self.check_steal_time_is_the_hosts_run_delay(stage, rig)


@pytest.mark.parametrize("behaviour, cpus", [("duty:30", 0.3), ("work:1000:3000", 0.25),
                                             ("work:0-2000:0-6000", 0.25)])
def test_a_tiny_vm_works_as_much_as_it_is_told(stage, behaviour, cpus):
    vm = stage.vm(f"--vcpus 1 0={behaviour}")
    assert stage.cpus_used(vm.pid, warmup=0.1) == pytest.approx([cpus], rel=0.15)
