# SPDX-License-Identifier: GPL-2.0-only
"""A peer or an instrument that silently did nothing would flatter kvmsched."""

import re

import pytest

from bench import peers
from bench.experiment import Boot, Scenario
from bench.rig import Rig
from bench.runner import open_rig
from bench.scenarios import overhead
from lab import GuestSpec, firmware

pytestmark = pytest.mark.long

PAUSE_LOOP = b"\xf3\x90\xeb\xfc"


@pytest.fixture
def rig(stage):
    rig = Rig(stage.host, [], 1, {})
    with rig.cleanups:
        yield rig


def test_pause_exits_can_be_switched_off(stage):
    def exits(pause_exits):
        (guest,) = stage.host.start_guests([GuestSpec(
            "pausing", vcpus=1, memory_mib=4, firmware="/tmp/pausing", pause_exits=pause_exits)])
        (count,) = stage.during(1, lambda: [
            int(stage.host.run(f"cat /sys/kernel/debug/kvm/{guest.pid}-*/exits").stdout)])
        guest.stop()
        return count

    firmware.at_reset(stage.host, "/tmp/pausing", PAUSE_LOOP)
    assert exits(True) > 2 * exits(False) > 0


@pytest.mark.parametrize("peer, file, pattern", [("short-slice", "base_slice_ns", r"^\d{6}$"),
                                                 ("cgroup-smp", "cgroup_mode", r"\(smp\)")])
def test_a_tuning_is_made_and_undone(rig, peer, file, pattern):
    before = rig.host.read(f"{peers.DEBUGFS}/{file}")
    assert not re.search(pattern, before)
    with peers.side(rig, peer):
        assert re.search(pattern, rig.host.read(f"{peers.DEBUGFS}/{file}"))
    assert rig.host.read(f"{peers.DEBUGFS}/{file}") == before


def test_the_default_balances_the_guests_cpus_apart_from_the_harness(booted):
    booted.close()
    with open_rig(Scenario("none", [], [], None), Boot({}, 2, []), 1, {}, 1) as rig:
        spans = re.findall(r"(?m)^domain\d+ \w+ (\w+)", rig.host.read("/proc/schedstat"))
    assert [int(span, 16) for span in spans] == [0b110] * 2


def test_the_pinnings_are_even(stage, rig):
    def masks():
        return [stage.host.run(f"taskset -pc {tid}").stdout.split()[-1]
                for tids in rig.tids for tid in tids]

    rig.tids = [stage.vm("--vcpus 2").tids for _ in range(2)]
    for name, expected in (("spread", "1212"), ("packed", "1122")):
        with peers.side(rig, name):
            stage.host.run(rig.shuffle_command(2))
            assert masks() == list(expected)
        assert masks() == ["1,2"] * 4


def test_timers_count_towards_the_overhead(stage, scheduler, rig):
    overhead.trace_timers(rig)
    stage.busy_vm(1, stage.group(cpu_max="20000 100000"))
    cost = overhead.cost(False, rig)
    assert 0 < cost["ns.timers"] < cost["ns"]
