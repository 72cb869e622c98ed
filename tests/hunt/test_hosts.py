# SPDX-License-Identifier: GPL-2.0-only
"""The generator covers what it claims to, and a host's file keeps its meaning."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from hunt import hostfile
from hunt.generator import draw_host, draw_neighbours
from hunt.model import BadHost, Change, Group, Threads, Topology

EXAMPLE = re.search(r"```json\n(.*?)```", (Path(__file__).parents[2] / "docs/hunt.md").read_text(),
                    re.S)[1]


@pytest.fixture(scope="module")
def hosts():
    return [draw_host(seed, most_cpus=64) for seed in range(300)]


def test_a_seed_gives_one_host_which_survives_its_file(hosts, tmp_path):
    for seed, spec in enumerate(hosts[:40]):
        hostfile.save(spec, tmp_path / "host.json")
        assert hostfile.load(tmp_path / "host.json") == spec == draw_host(seed, most_cpus=64)


def test_most_hosts_are_nearly_full_and_most_vms_are_small(hosts):
    loads = [spec.load for spec in hosts]
    assert 0.29 < min(loads) < 0.4 and 3 < max(loads) < 4.2
    assert 0.6 < sum(0.5 <= load <= 1.5 for load in loads) / len(loads) < 0.8
    sizes = Counter(vm.width for spec in hosts for vm in spec.tenants if vm.kind == "vm")
    assert 0.42 < sizes[2] / sizes.total() < 0.55 and 0.27 < sizes[4] / sizes.total() < 0.37


def test_every_kind_of_thing_is_drawn(hosts):
    tenants = [tenant for spec in hosts for tenant in spec.tenants]
    threads = [each for tenant in tenants for each in tenant.threads]
    assert len({spec.kernel for spec in hosts}) == 4
    assert {spec.machine.nodes for spec in hosts} == {1, 2, 4}
    assert {tenant.kind for tenant in tenants} == {"vm", "service", "container"}
    assert {each.does for each in threads} == {"ticks", "computes", "bursts", "spins", "blocks"}
    assert {change.setting for spec in hosts for change in spec.changes} == {
        "weight", "quota", "cpuset", "reserve", "class", "limit"}
    assert any(each.class_ == "spare" for each in tenants) and any(each.limit for each in tenants)
    assert any(each.reserve for each in tenants if each.kind == "service")
    assert any(group.weight == 0 for spec in hosts for group in spec.groups)
    assert any(each.pins for each in threads) and any(each.together for each in threads)
    assert any(each.start_s for each in tenants) and any(each.end_s for each in tenants)


def test_neighbours_are_the_same_vms_at_every_load():
    machine = Topology(32, threads=2, caches=4)
    light, heavy = (draw_neighbours(1, machine, 4, load) for load in (0.3, 1.5))
    assert [vm.width for vm in light.tenants] == [vm.width for vm in heavy.tenants]
    assert sum(vm.width for vm in light.tenants) == 128
    assert 0.3 <= light.load < 0.33 and 1.5 <= heavy.load < 1.53  # Ticks come on top.
    with pytest.raises(BadHost, match="32 vCPUs cannot put a load of 2"):
        draw_neighbours(1, machine, 1, 2)


def test_the_first_format_keeps_its_meaning():
    spec = hostfile.loads(EXAMPLE)
    assert spec.machine == Topology(8, 2, 2, 1, ((10,),))
    assert spec.groups[1] == Group("machine/web", weight=200)
    assert spec.tenants[0].threads[0] == Threads(1, "bursts", (1000, 3000), (10000, 30000))
    assert spec.changes == (Change(3, "machine/batch", "quota", 2),)
    assert spec.load == pytest.approx((2 / 22 + 3 * 0.0025 + 8) / 4.8)


@pytest.mark.parametrize("old, new, complaint", [
    ('"format": 1', '"format": 2', "its format is 2"),
    ('"format": 1,', '"format": 1', "not valid JSON.* line 2"),
    ('"cpus": 8', '"cpus": 6', "host.machine: 6 CPUs do not divide"),
    ('"cpus": 8', '"cpus": "8"', 'host.machine.cpus must be a whole number, and is "8"'),
    ('"cpus": 8', '"cpus": 8, "cpus": 4', "'cpus' twice"),
    ('"weight": 200', '"wieght": 200', r"host.groups\[1\] has the key 'wieght'"),
    ('"weight": 200', '"weight": true', "weight must be a whole number"),
    ('"weight": 200', '"cpuset": [8]', "cpuset of machine/web has a CPU that"),
    ('"path": "machine"', '"path": "../up"', "the path '../up' must be"),
    ('"name": "web"', '"name": "$(reboot)"', r"tenants\[0\]: the name"),
    ('"name": "web"', '"name": "batch"', "two tenants called batch"),
    ('"group": "machine/web"', '"group": "machine"', "web must have its group to itself"),
    ('"does": "spins"', '"does": "naps"', "does must be one of ticks"),
    ("[1000, 3000]", "[3000, 1000]", r"work_us must be \[least, most\]"),
    ('"quota": 2', '"quota": NaN', "quota must be a number"),
    ('"quota": 2', '"quota": -1', "the change at 3 s: quota is -1"),
    ('"quota": 2', '"reserve": 2', "must have the keys at_s, tenant and reserve"),
])
def test_a_bad_file_is_refused_with_the_cause(old, new, complaint):
    assert old in EXAMPLE and json.loads(EXAMPLE)
    with pytest.raises(BadHost, match=complaint):
        hostfile.loads(EXAMPLE.replace(old, new, 1))
