# SPDX-License-Identifier: GPL-2.0-only
"""The order of samples, and the way from samples to verdicts."""

from collections import Counter
from types import SimpleNamespace

import pytest

from bench import chart, demo, everyday, mixes, sharing
from bench.experiment import DEFAULT, KVMSCHED, Results, Sample, plan
from bench.report import Report
from bench.scenarios import SCENARIOS
from hunt.generator import groups_for
from hunt.model import HostSpec, Kernel, Tenant, Threads, Topology
from hunt.run import TenantRun, ThreadRun
from lab.trace import Switch


def verdicts(name: str, results: Results) -> dict[str, str]:
    report = Report()
    SCENARIOS[name].judge(results, report)
    return {target.claim: str(target).split()[-1] for target in report.targets}


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_plan_is_complete_interleaved_and_seeded(name: str) -> None:
    scenario = SCENARIOS[name]
    turns = plan(scenario.sides, seed=1)
    assert Counter((turn.side, case) for turn in turns for case in turn.cases) == {
        (side.name, case): side.rounds for side in scenario.sides for case in side.cases}
    assert {case for turn in turns for case in turn.cases} == set(scenario.cases)
    assert [turn.round for turn in turns] == sorted(turn.round for turn in turns)
    assert turns == plan(scenario.sides, seed=1) != plan(scenario.sides, seed=2)


@pytest.mark.parametrize("name", SCENARIOS)
def test_without_samples_every_target_is_missed(name: str) -> None:
    assert set(verdicts(name, Results()).values()) == {"missed"}


def samples(figures):
    return Results([Sample(0, side, case, 0, dict(zip(("rate", "cpus", "share"), values)))
                    for (side, case), values in figures.items()])


def test_the_limit_is_what_the_fair_share_would_give():
    """The ring used only half of its vCPUs alone, so its share covers all of that."""
    found = samples({(DEFAULT, "spin-1x"): (1000, 8, 8), (KVMSCHED, "spin-even"): (480, 4, 4),
                     (DEFAULT, "ring-1x"): (1000, 3, 8), (KVMSCHED, "ring-even"): (900, 3, 4)})
    assert sharing.of_limit(found, KVMSCHED, "spin-even") == {0: 0.96}
    assert sharing.of_limit(found, KVMSCHED, "ring-even") == {0: 0.9}
    assert verdicts("mixed", found)["spin-even: part of the limit"] == "met"
    assert verdicts("mixed-loads", found)["ring-even: part of the limit"] == "missed"


@pytest.mark.parametrize("default_cpus, ratio", [(5, 1), (4, 0.8), (2, 0.8)])
def test_the_default_is_scaled_down_to_its_share_and_never_up(default_cpus, ratio):
    found = samples({(DEFAULT, "a-2x"): (100, default_cpus, 4), (KVMSCHED, "a-2x"): (80, 4, 4)})
    assert sharing.over_default(found, "a-2x") == {0: ratio}


@pytest.mark.parametrize("mix, weighs_vcpus, share", [
    ("even", True, 4), ("odd", True, 4.27), ("full", True, 2), ("half-idle", True, 4.04),
    ("even", False, 2)])
def test_the_fair_share_follows_the_kernels_rule(mix, weighs_vcpus, share):
    vms = [mixes.Vm(8), *mixes.LISTED[mix]]
    rig = SimpleNamespace(cpus=16, weighs_vcpus=weighs_vcpus)
    assert sharing.with_shares({"rate": 1}, rig, vms, [1] * len(vms))["share"] == (
        pytest.approx(share, abs=0.01))


def test_a_drawn_mix_follows_its_seed_and_wants_what_was_asked():
    drawn = [mixes.drawn(seed, 40, 8, idle_part=0.5) for seed in range(50)]
    assert drawn[0] == mixes.drawn(0, 40, 8, idle_part=0.5) != drawn[1]
    assert all(abs(sum(vm.demand for vm in mix) - 40) < 0.51 for mix in drawn)
    assert {vm.vcpus for mix in drawn for vm in mix} == set(range(1, 9))
    assert {vm.duty < 100 for vm in drawn[0]} == {True, False}


def test_the_demos_picture_shows_who_ran_when():
    switches = [Switch(at, cpu, 0, tid, True) for at, cpu, tid in (
        (0.9, 1, 11), (0.9, 2, 12), (0.97, 1, 0), (0.98, 2, 99), (1.0, 2, 12))]
    assert demo.picture(switches, [1, 2], {11: "#", 12: "a"}).splitlines() == [
        "  CPU 1  " + "#" * 20 + "." * 60, "  CPU 2  " + "a" * 40 + "+" * 40]


@pytest.mark.parametrize("p99_us, answers", [(300, "3.0 times as long"), (25, "25% of the time")])
def test_the_demo_calls_a_loss_a_loss(p99_us, answers):
    results = samples({
        (side, f"{workload}-busy"): (rate,) for workload, ours in
        (("spin", 40), ("block", 250), ("compute", 101))
        for side, rate in ((DEFAULT, 100), (KVMSCHED, ours))})
    results.samples += [Sample(0, side, "requests-busy", 0, {"nginx.p99_us": time})
                        for side, time in ((DEFAULT, 100), (KVMSCHED, p99_us))]
    said = demo.conclusion(results)
    assert f"slowest answers take {answers}." in said
    assert "only 40% of the work when its threads spin, 2.5 times the work when" in said
    assert "as much work when they work on their own" in said


@pytest.mark.parametrize("name, verdict", [("everyday-amd", "met"), ("everyday-no-smt", "missed")])
def test_a_slowdown_is_over_the_defaults_quiet_host_and_held_to_its_floor(name, verdict, tmp_path):
    """kvmsched's own quiet host is slower, which must not make its slowdown look smaller."""
    found = Results([Sample(0, side, f"requests-{load}", 0, {"nginx.p99_us": p99_us})
                     for side, load, p99_us in (
                         (DEFAULT, "1x", 100), (KVMSCHED, "1x", 160), (DEFAULT, "floor", 150),
                         (DEFAULT, 0.6, 800), (KVMSCHED, 0.6, 160), (KVMSCHED, 0.9, 170))])
    assert verdicts(name, found)["nginx at 0.6: slowdown over its floor"] == verdict
    assert verdicts(name, found)["nginx at 0.9: slowdown over its floor"] == "missed"

    report = Report()
    SCENARIOS[name].judge(found, report)
    (panel,) = report.panels
    assert [point[:2] for point in panel.curves[KVMSCHED]] == [(0, 1.6), (0.6, 1.6), (0.9, 1.7)]
    chart.draw_slowdowns(tmp_path / "chart.svg", "title", report.panels)
    assert all(word in (tmp_path / "chart.svg").read_text() for word in ("nginx", "floor", "8x"))


def test_the_chart_leaves_out_only_the_default_where_a_server_has_fallen_behind():
    report = Report()
    SCENARIOS["everyday-no-smt"].judge(Results([
        Sample(0, side, f"requests-{load}", 0, {"nginx.p50_us": us, "nginx.p99_us": 2 * us})
        for side in (DEFAULT, KVMSCHED)
        for load, us in (("1x", 100), ("0.9", 2000), ("1.5", 400000))]), report)
    assert {side: [point.load for point in curve]
            for side, curve in report.panels[0].curves.items()} == {DEFAULT: [0, 0.9],
                                                                    KVMSCHED: [0, 0.9, 1.5]}


@pytest.mark.parametrize("share_by, does, ran, waited, vcpus, share", [
    ("vm", "bursts", 0.25, 0, 4, 4), ("vm", "bursts", 0.5, 0.3, 8, 4),
    ("vm", "bursts", 0.5, 0.5, 8, 3), ("vm", "computes", 0.5, 0.5, 8, 8 / 3),
    ("vcpu", "computes", 0.25, 0.75, 8, 4), ("vm", "blocks", 0.25, 0.3, 8, 3.6)])
def test_a_guest_is_owed_what_its_neighbours_did_not_want(share_by, does, ran, waited, vcpus,
                                                          share):
    """Two VMs of 4 on 8 CPUs. Waiting adds to a claim only if the thread did not keep up. Beside a
    busy sibling, the bursts take 0.375 / 0.6 of the time."""
    spans = {"bursts": [(375, 375), (625, 625)], "blocks": [(100, 100)], "computes": []}
    threads = (Threads(4, does, *spans[does]),)
    vms = tuple(Tenant(name, "vm", name, threads) for name in "ab")
    spec = HostSpec(Topology(8, threads=2), groups_for(vms), vms, Kernel(share_by))
    run = dict.fromkeys("ab", TenantRun([ThreadRun([ran], [waited])] * 4, 0, {}))
    assert everyday.fair_share(spec, run, vcpus) == pytest.approx(share)


def test_the_vms_share_what_a_service_of_the_host_leaves():
    rig = SimpleNamespace(cpus=8, weighs_vcpus=False)
    found = sharing.with_shares({"rate": 1}, rig, [mixes.Vm(4)] * 3, [2, 2, 2], service_cpus=2)
    assert (found["share"], found["neighbour"]) == (2, 1)


@pytest.mark.parametrize("p99_us, verdict", [(900, "met"), (1100, "missed")])
def test_the_pool_must_not_wait_longer_than_under_the_default(p99_us, verdict):
    found = Results([Sample(0, side, "spin-heavy", 0, {"pool.p99_us": time})
                     for side, time in ((DEFAULT, 1000), (KVMSCHED, p99_us))])
    claim = "spin-heavy: the pool's 99th percentile over the default's"
    assert verdicts("pool", found)[claim] == verdict


def test_a_governed_guest_is_compared_with_a_governed_one_and_must_keep_its_share():
    found = samples({(side, "block-everyday"): figures for side, figures in {
        DEFAULT: (50, 2, 2), f"{DEFAULT}+governor": (100, 2, 2),
        KVMSCHED: (200, 2, 2), f"{KVMSCHED}+governor": (90, 1, 2)}.items()})
    said = verdicts("governor", found)
    assert said["block-everyday: a governed guest's throughput over the default's"] == "missed"
    assert said["block-everyday: its part of its fair share"] == "missed"
    found.samples[-1].metrics.update(rate=100, cpus=2, vcpus=2)
    assert {verdict for claim, verdict in verdicts("governor", found).items()
            if claim.startswith("block-everyday")} == {"met"}


@pytest.mark.parametrize("default, ours, verdict", [
    ((400, 2), 400, "met"), ((400, 2), 380, "missed"), ((600, 3), 400, "met"),
    ((600, 2), 500, "met"), ((600, 2), 490, "missed")])
def test_a_program_must_match_the_default_or_else_its_limit(default, ours, verdict):
    found = samples({(DEFAULT, "x264-1x"): (1000, 4, 4), (DEFAULT, "x264-1.3"): (*default, 2),
                     (KVMSCHED, "x264-1.3"): (ours, 2, 2)})
    assert [said for claim, said in verdicts("applications-small", found).items()
            if claim.startswith("x264-1.3")] == [verdict]
