# SPDX-License-Identifier: GPL-2.0-only
"""The programs build/simulate and build/simulate-lines."""

import json
import subprocess
from dataclasses import replace

import pytest
from waiting_hosts import BESIDE_A_WIDE_VM, bursts, busy, host, vm

from hunt import hostfile
from hunt.generator import draw_host
from hunt.model import Change, Threads, Topology
from lab.image import BUILD


def run(text, *options, program="simulate"):
    return subprocess.run([BUILD / program, *options], input=text, text=True, capture_output=True)


def result(spec, *options, program="simulate"):
    return json.loads(run(hostfile.dumps(spec), *options, program=program).stdout)


def cpus_by_window(tenant):
    return [sum(each) / 50_000 for each in zip(*(thread["run_us"] for thread in tenant["threads"]))]


def test_all_time_is_accounted_for_on_drawn_hosts():
    specs = [draw_host(seed, most_cpus=16) for seed in range(12)]
    lines = run("\n".join(map(hostfile.dumps, specs))).stdout.splitlines()
    for spec, raw in zip(specs, map(json.loads, lines), strict=True):
        threads = [thread for tenant in raw["tenants"] for thread in tenant["threads"]]
        assert raw["idle_us"] + sum(sum(each["run_us"]) for each in threads) == pytest.approx(
            1e6 * spec.seconds * spec.machine.cpus)
        assert all(ran + waited <= raw["window_us"] + 2 for each in threads
                   for ran, waited in zip(each["run_us"], each["wait_us"], strict=True))


def test_tenants_start_and_end_and_settings_change():
    tenant, group = vm("a", busy(4))
    spec = host(Topology(4), (replace(tenant, start_s=1, end_s=3), group), changes=(
        Change(1.5, "machine", "cpuset", (1, 2)), Change(2, "machine/a", "quota", 0.5)))
    used = cpus_by_window(result(spec)["tenants"][0])
    means = [sum(used[first + 5:first + 10]) / 5 for first in range(0, 60, 10)]
    assert means == pytest.approx([0, 4, 2, 0.5, 0.5, 0], abs=0.05)


def test_a_reservation_comes_under_load():
    spec = host(Topology(4), vm("a", busy(4), weight=10), vm("b", busy(4)),
                changes=(Change(1.5, "a", "reserve", 3),))
    used = cpus_by_window(result(spec)["tenants"][0])
    assert sum(used[:20]) / 20 < 0.5 and sum(used[40:]) / 20 == pytest.approx(3, rel=0.03)


def test_paced_bursts_that_are_together_share_a_timetable():
    def differences(together):
        threads = Threads(2, "bursts", (10_000, 90_000), (10_000, 90_000), True, together)
        a, b = result(host(Topology(2), vm("a", threads)))["tenants"][0]["threads"]
        return sum(abs(x - y) for x, y in zip(a["run_us"], b["run_us"]))

    assert differences(True) < differences(False) / 100


def test_the_factor_scales_what_moves_cost():
    lost = [result(BESIDE_A_WIDE_VM, "--move-factor", factor)["counts"]["lost_to_moves_us"]
            for factor in ("0", "1", "5")]
    assert lost[0] == 0 and 0 < 3 * lost[1] < lost[2]


def test_instruments_change_no_result(tmp_path):
    plain, watched = result(BESIDE_A_WIDE_VM), result(BESIDE_A_WIDE_VM, program="simulate-lines")
    assert result(BESIDE_A_WIDE_VM, "--trace", tmp_path / "trace") == plain
    assert watched["counts"]["shared_writes"]["vm"]["across_caches"]
    watched["counts"]["shared_writes"] = None
    assert watched == plain


def test_only_lines_that_another_cpu_holds_count():
    def shared_writes(machine, *vms):
        counts = result(host(machine, *vms), program="simulate-lines")["counts"]["shared_writes"]
        return [sum(each[key] for each in counts.values()) for key in ("all", "across_caches")]

    vms = [vm(f"vm{n}", bursts(2, 1, (1, 3))) for n in range(4)]
    assert shared_writes(Topology(1), *vms) == [0, 0]
    in_one_cache, across_caches = shared_writes(Topology(4), *vms)
    assert in_one_cache and not across_caches


@pytest.mark.parametrize("old, new, complaint", [
    ('"format": 1', '"format": 2', "has format 2"), ('"cpus": 8', '"cpus": 7', "divide evenly"),
    ('"computes"', '"dances"', 'does cannot be "dances"'), ('"weight"', '"wait"', "wait"),
    ('"machine/victim", "threads"', '"nowhere", "threads"', 'no group "nowhere"'),
    ("{", "{{", "not valid JSON")])
def test_a_bad_host_is_refused(old, new, complaint):
    text = json.dumps(json.loads(hostfile.dumps(BESIDE_A_WIDE_VM)))
    done = run(text.replace(old, new, 1))
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr


def test_a_failure_is_a_result_and_the_next_host_runs():
    too_many_groups = host(Topology(1), *(vm(f"vm{n}", busy(1024)) for n in range(8)))
    done = run(hostfile.dumps(too_many_groups) + hostfile.dumps(BESIDE_A_WIDE_VM))
    first, second = map(json.loads, done.stdout.splitlines())
    assert "SIM_MAX_GROUPS" in first["failure"] and second["failure"] is None
