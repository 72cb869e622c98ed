# SPDX-License-Identifier: GPL-2.0-only
"""The BPF scheduler tells of its decisions as the simulated one does."""

import json

from bench.scheduler import await_probes, sched_ext
from hunt.model import Group, HostSpec, Tenant, Threads, Topology
from lab import trace
from why import record, report
from why.timeline import Timeline
from why.tracefile import Trace


def a_light_weight(cpus):
    """Three busy VMs that are as wide as the host, of which one has few turns."""
    weights = {"victim": 20, "b": 100, "c": 100}
    return HostSpec(Topology(cpus), tuple(Group(name, weight) for name, weight in weights.items()),
                    tuple(Tenant(name, "vm", name, (Threads(cpus, "computes"),))
                          for name in weights),
                    warmup_s=0.3, seconds=0.7)


def summary_of(path, tenant, start_s=0):
    return report.summarise(Timeline(Trace(path), int(start_s * 1e9)), tenant)


def test_a_described_host_waits_for_the_same_rule_as_in_the_simulator(stage, tmp_path):
    spec = a_light_weight(len(stage.cpus))
    for path in (record.on_host(stage.host, spec, tmp_path),
                 record.in_simulator(spec, tmp_path / "simulated")):
        summary = summary_of(path, "victim", spec.warmup_s)
        by_rule = summary["tenants"][0]["ms"]
        assert by_rule["not_its_turn"] > 0.8 * sum(by_rule.values())
        assert not summary["lost_events"]


def test_a_quota_is_named_and_decisions_are_counted(stage, tmp_path):
    host = stage.host
    with sched_ext(host, f"{trace.SETTING} kvmsched run"):
        stage.vm("--vcpus 1 0=busy -- --name 'a VM with a quota'",
                 stage.group(cpu_max="20000 100000"))
        await_probes(host)
        for _ in range(2):
            stage.busy_vm(2, stage.group())
        stage.vm("--vcpus 1 0=nap:3000")
        stage.sleep(1.1)
        decisions = json.loads(host.run("kvmsched status --json").stdout)["daemon"]["decisions"]
        metrics = host.run("kvmsched metrics").stdout
    assert all(decisions[key] for key in ("plans", "planner_ns", "cut_ins"))
    assert decisions["moves"]["same_cache"] and not decisions["moves"]["other_node"]
    assert 'kvmsched_vcpu_moves_total{distance="same_cache"}' in metrics
    summary = summary_of(trace.fetch(host, tmp_path)[-1], "a VM with a quota")
    assert "quota" in summary["tenants"][0]["ms"]


def test_a_trace_that_cannot_be_written_stops_the_load(stage):
    status, _, log = stage.host.run("KVMSCHED_TRACE=/nowhere kvmsched run --backend scx",
                                    check=False)
    assert status == 1 and "KVMSCHED_TRACE" in log and "No such file" in log
