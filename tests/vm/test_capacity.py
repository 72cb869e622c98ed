# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched capacity` against the truth: the same VMs on a quiet host, and after its moves."""

import json
import re
from contextlib import nullcontext

import pytest

from bench.scheduler import kvmsched

# The scenario `capacity` has heavier overloads, and loads that are harder to tell apart.
LOADS = ["--vcpus 2 0-1=busy-user", "--vcpus 1 0=busy-user", "--vcpus 2 0-1=work:1000:4000",
         "--vcpus 1 0=nap:10000"]


@pytest.mark.parametrize("scheduled", [False, pytest.param(True, marks=pytest.mark.long)])
def test_demand_and_the_prediction_hold(stage, scheduled):
    def ask():
        report = stage.ask("capacity --interval 2s")
        return report, {vm["pid"]: vm for vm in report["vms"]}

    alone = {}
    for load in LOADS:
        vm = stage.vm(load)
        alone[load] = stage.cpus_used(vm.pid, warmup=0.1, seconds=1)[0]
        vm.kill()
    loads = {stage.vm(load): load for load in LOADS}
    with kvmsched(stage.host) if scheduled else nullcontext():
        stage.sleep(1)
        report, vms = ask()
        # Each wait puts off the later work of these guests, so the truth is the top of the range.
        # Where waits are steady, nothing shows that, and the estimate lies further down.
        for vm, load in loads.items():
            least, most = vms[vm.pid]["demand_range"]
            assert most == pytest.approx(alone[load], rel=0.05, abs=0.02)
            assert least <= vms[vm.pid]["demand"] <= most
        assert report["bottlenecks"][0]["cpu_list"] == "1-2"

        moved = {move["pid"] for move in report["moves"]}
        for vm in loads:
            if vm.pid in moved:
                vm.kill()
        report, after = ask()
        assert not report["moves"] and len(moved) == 1
        assert [vm["gets"] for vm in after.values()] == pytest.approx(
            [vms[pid]["demand_range"][1] for pid in after], rel=0.1, abs=0.02)


# Thirteen VMs that want 5.5 of 8 CPUs: (vCPUs, load, settings of the cgroup).
OFFICE = {"db": (4, "duty:30", {}), "web1": (2, "duty:20", {}), "web2": (2, "duty:20", {}),
          "erp": (4, "duty:10", {}), "win": (4, "duty:5", {}), "mail": (1, "duty:10", {}),
          "dns": (1, "nap:10000", {}), "idle": (2, None, {}),
          "shop": (2, "work:3000-6000:3000-6000", {}), "voip": (1, "duty:20", {"cpuset_cpus": 1}),
          "game": (2, "duty:30", {"cpuset_cpus": "1-2"}),
          "cheap1": (2, "busy-user", {"cpu_max": 50000}),
          "cheap2": (1, "duty:60", {"cpu_max": 25000})}


def start_office(stage):
    for name, (vcpus, load, settings) in OFFICE.items():
        stage.named_vm(name, f"--vcpus {vcpus} " + (f"0-{vcpus - 1}={load}" if load else ""),
                       stage.group(**settings))


def ask_at_once(stage, *commands):
    """Their outputs, for the same five seconds."""
    stage.host.run_all([*(f"kvmsched {command} --interval 5s >/tmp/answer{n} &"
                          for n, command in enumerate(commands)), "wait"], 600)
    return [stage.host.read(f"/tmp/answer{n}") for n in range(len(commands))]


def check_agreement(capacity, top, top_text, doctor):
    seen = {vm["name"]: vm for vm in top["vms"]}
    waits = {each["vm"]: each["loss"] for each in doctor["findings"] if each["id"] == "contended"}
    (full,) = (part for part in capacity["bottlenecks"] if part["cpu_list"] == "1-8")
    wanted = re.search(r"CPUs 1-8 are full: what runs there wants ([\d.]+)", json.dumps(doctor))
    demand = float(re.search(r"demand: ([\d.]+)", top_text)[1])
    print(f"demand: top {demand}, doctor {wanted[1]}, capacity {capacity['demand']:.1f}")
    assert demand == pytest.approx(capacity["demand"], rel=0.1)
    assert float(wanted[1]) == pytest.approx(full["demand"], rel=0.1)
    assert waits and waits == pytest.approx({name: seen[name]["worst_wait"] for name in waits},
                                            abs=0.02)
    assert {vm["name"]: vm["gets"] for vm in capacity["vms"]} == pytest.approx(
        {name: (vm["run"] - (vm["poll"] or 0)) * len(vm["vcpus"]) for name, vm in seen.items()},
        abs=0.05)


def moves(report):
    return [move["vm"] for move in report["moves"]]


@pytest.mark.long
@pytest.mark.machine(cpus=8)
@pytest.mark.parametrize("scheduled", [False, True])
def test_an_office_is_promised_no_room_that_it_lacks_and_keeps_its_victims(stage, scheduled):
    start_office(stage)
    with kvmsched(stage.host) if scheduled else nullcontext():
        calm = stage.ask("capacity --fit 2")
        assert calm["usable_cpu_list"] == "1-8" and calm["overcommit"] == 28 / 8
        assert calm["room"] < 2 and not calm["fit"]["fits"]

        newcomer = stage.busy_vm(2)
        crowded = stage.ask("capacity")
        print(f"room {calm['room']:.2f}, fit {calm['fit']}, steal {crowded['steal']:.3f}")
        assert crowded["steal"] == pytest.approx(calm["fit"]["steal"], abs=0.03)
        newcomer.kill()

        backup = stage.group()
        hogs = [stage.hog(backup) for _ in range(6)]
        report = stage.ask("capacity")
        assert moves(report) == [] and report["processes"][0]["name"] == "hog"
        for hog in hogs:
            hog.kill()

        group = stage.group()
        stage.named_vm("ci", "--vcpus 8 0-7=busy-user", group)
        top_text, *answers = ask_at_once(stage, "top --once", "capacity --json",
                                         "top --once --json", "doctor --json")
        report, top, doctor = map(json.loads, answers)
        check_agreement(report, top, top_text, doctor)
        assert moves(report) == ["ci"]
        assert report["room"] == 0
        assert report["demand_range"][0] < calm["demand"] + 8 < report["demand_range"][1]
        assert report["demand"] == pytest.approx(calm["demand"] + 8, rel=0.15)

        stage.host.write(f"{stage.host.path_of(group)}/cpu.idle", "1")
        report = stage.ask("capacity")
        assert moves(report) == [] and report["demand"] == pytest.approx(calm["demand"], rel=0.15)
