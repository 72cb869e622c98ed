# SPDX-License-Identifier: GPL-2.0-only
"""A trace names the true cause of a wait."""

import json
import subprocess
import sys
from collections import defaultdict

import pytest
import waiting_hosts as hosts

from hunt import hostfile
from hunt.model import Topology
from lab.image import BUILD
from why import record, report
from why.timeline import Timeline
from why.tracefile import EVENT, Trace
from why.waits import Wait

MS = 1_000_000


def timeline_of(spec, tmp_path, start_s=None):
    start = int(1e9 * (start_s or spec.warmup_s))
    return Timeline(Trace(record.in_simulator(spec, tmp_path / "trace")), start)


def why(*args):
    return subprocess.run([sys.executable, "-m", "why", *map(str, args)], cwd=BUILD.parent,
                          capture_output=True, text=True)


@pytest.mark.parametrize("host, rule, culprit", [
    ("MISFIT", "folded", ""), ("WIDER_THAN_A_NODE", "wide", ""),
    ("BESIDE_A_LIGHT_VM", "light", "light"), ("BESIDE_REQUESTS", "cut_in", "short"),
    ("BESIDE_A_RESERVATION", "reserved", ""), ("CAPPED", "quota", ""),
    ("EQUALS", "not_its_turn", "")])
def test_the_rule_is_named(host, rule, culprit, tmp_path):
    summary = report.summarise(timeline_of(getattr(hosts, host), tmp_path), "victim")
    longest, by_rule = summary["waits"][0], summary["tenants"][0]["ms"]
    assert longest["rules"][0]["rule"] == rule and by_rule[rule] > sum(by_rule.values()) / 2
    assert (longest["rules"][0]["for"] or "").startswith(culprit)
    assert not longest["later_weight"]


def test_a_weight_that_was_raised_during_the_wait(tmp_path):
    raised_s = hosts.RAISED_WEIGHT.changes[0].at_s
    summary = report.summarise(timeline_of(hosts.RAISED_WEIGHT, tmp_path, raised_s), "victim")
    assert summary["waits"][0]["later_weight"] > 100 * summary["waits"][0]["weight"]
    assert "Its weight was stale" in report.as_text(summary)


def test_a_task_deep_in_a_queue_is_unseen(tmp_path):
    crowded = hosts.host(Topology(1), *(hosts.vm(f"vm{n}", hosts.busy(1)) for n in range(40)))
    longest = report.summarise(timeline_of(crowded, tmp_path))["waits"][0]
    assert longest["rules"][0]["rule"] == "unseen"


def test_a_verdict_of_the_planner_outweighs_refusals_until_it_lapses():
    wait = Wait(1, 0, lapses_after=6 * MS)
    wait.plan(0, "wide", 2)
    wait.refuse(1 * MS, "owned", 3, by_own_cpu=True)
    wait.plan(4 * MS, "seated", 0)
    wait.refuse(5 * MS, "cut_in", 4, by_own_cpu=True)
    wait.refuse(6 * MS, "scatter", 5, by_own_cpu=False)
    wait.extend(20 * MS)
    assert wait.by_rule() == {"wide": 4 * MS, "seated": MS, "cut_in": 6 * MS, "unseen": 9 * MS}


def test_one_command_agrees_with_the_simulator_and_draws_each_cpu(tmp_path):
    spec, file = hosts.BESIDE_A_WIDE_VM, tmp_path / "host.json"
    hostfile.save(spec, file)
    summary = json.loads(why("simulate", file, "--json", "--tenant", "victim",
                             "--output", tmp_path).stdout)
    victim = json.loads(subprocess.check_output([record.SIMULATE, file]))["tenants"][0]
    assert summary["waits"][0]["ms"] == pytest.approx(victim["waits"]["max_us"] / 1000, abs=0.1)

    names, slices = {}, defaultdict(list)
    with open(summary["perfetto"]) as picture:
        for event in json.load(picture)["traceEvents"]:
            if event["ph"] == "M":
                names[event["tid"]] = event["args"]["name"]
            else:
                slices[names[event["tid"]]].append(event)
    for track in slices.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 0.001 for a, b in zip(track, track[1:]))
    cpus = [f"CPU {cpu:03}" for cpu in range(spec.machine.cpus)]
    ran_us = sum(each["dur"] for cpu in cpus for each in slices[cpu]
                 if each["name"].startswith("victim"))
    assert ran_us == pytest.approx(sum(sum(each["run_us"]) for each in victim["threads"]), rel=0.02)
    assert all({"wide1", "wide2"} <= {each["name"] for each in slices[f"{cpu} owner"]}
               for cpu in cpus)
    assert "not_its_turn" in {each["name"] for each in slices["victim vCPU 0"]}


def test_a_time_within_the_warmup_is_not_left_out(tmp_path):
    spec, file = hosts.CAPPED, tmp_path / "host.json"
    hostfile.save(spec, file)
    done = why("simulate", file, "--json", "--to", str(spec.warmup_s), "--output", tmp_path)
    assert json.loads(done.stdout)["tenants"][0]["ms"]["quota"] > 0


def test_any_command_can_be_traced(tmp_path):
    source = record.in_simulator(hosts.CAPPED, tmp_path / "made.trace")
    done = why("run", "--output", tmp_path, "--", "sh", "-c",
               f"cp {source} $KVMSCHED_TRACE/new.trace")
    assert done.returncode == 0 and done.stdout.count("Perfetto opens") == 1
    assert why("run", "--output", tmp_path, "--", "true").returncode == 1


def test_names_stay_text_and_losses_are_told(tmp_path):
    trace = Trace(record.in_simulator(hosts.CAPPED, tmp_path / "trace"))
    trace.annotate(trace.began_ns, {1: "\x1b[2J\nvictim"})
    with open(trace.path, "ab") as file:
        file.write(EVENT.pack(0, 7, 0, 0, trace.kinds.index("lost"), 0) + b"cut")
    text = why("read", trace.path, "--output", tmp_path).stdout
    assert r"\x1b[2J\nvictim vCPU 0 waited" in text and "has lost 7 events" in text


def test_vms_of_one_name_are_told_apart(tmp_path):
    trace = Trace(record.in_simulator(hosts.EQUALS, tmp_path / "trace"))
    trace.annotate(trace.began_ns, {1: "twin", 2: "twin"})
    assert {each["name"] for each in report.summarise(Timeline(trace))["tenants"]} == {
        "twin (pid 1)", "twin (pid 2)"}


@pytest.mark.parametrize("damage, complaint", [
    (lambda good: b"", "is not a trace"), (lambda good: b"[]\n", "is not a trace"),
    (lambda good: good.replace(b'_trace":1', b'_trace":2'), "has format 2"),
    (lambda good: good.replace(b'"usual_weight":', b'"usual_weight":0,"was":'), "is not a trace"),
    (lambda good: good + b"\xff" * EVENT.size, "is damaged")])
def test_a_bad_trace_is_refused(damage, complaint, tmp_path):
    path = record.in_simulator(hosts.CAPPED, tmp_path / "trace")
    path.write_bytes(damage(path.read_bytes()))
    done = why("read", path, "--output", tmp_path)
    assert done.returncode == 2 and complaint in done.stderr
