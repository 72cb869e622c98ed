# SPDX-License-Identifier: GPL-2.0-only
"""The check of a trial's verdicts, on made-up figures. It must be able to fail."""

import json
from dataclasses import asdict

import pytest

from hunt.check_trial import check
from hunt.generator import groups_for
from hunt.model import HostSpec, Tenant, Threads, Topology
from hunt.run import TenantRun, ThreadRun, windows_in
from hunt.trials import Case, sample

VM = Tenant("db", "vm", "db", (Threads(1, "computes"),))
CASE = Case("lone", HostSpec(Topology(4), groups_for([VM]), (VM,), seconds=1))
GAIN, LOSS = (0.6, 0.9), (0.9, 0.6)  # The VM's CPUs under the default and under kvmsched.


def store_truth(folder, cpus):
    for side, ran in zip(("default", "kvmsched"), cpus):
        thread = ThreadRun([ran] * windows_in(1), [1 - ran] * windows_in(1))
        (folder / f"lone.{side}.json").write_text(
            json.dumps([{"db": asdict(TenantRun([thread], 0, {99: 0}))}]))


def store_trial(folder, kind, cpus):
    vm = {"name": "db", "pid": 1, "vcpus": 1, "spare": False, "limited": False,
          "served": {"samples": [[pair, *cpus] for pair in range(6)]}}
    (folder / f"lone.{kind}.json").write_text(
        json.dumps({"pairs": 6, "period_s": 5, "backend": "scx", "vms": [vm]}))


@pytest.mark.parametrize("real", [GAIN, LOSS])
@pytest.mark.parametrize("seen", [GAIN, LOSS])
def test_a_verdict_the_wrong_way_round_is_a_fault(tmp_path, real, seen):
    store_truth(tmp_path, real)
    store_trial(tmp_path, "trial-60s", seen)
    assert bool(check([CASE], tmp_path)) == (real != seen)


def test_opposite_verdicts_at_two_durations_are_a_fault(tmp_path):
    store_truth(tmp_path, (0.8, 0.8))
    store_trial(tmp_path, "trial-60s", GAIN)
    assert not check([CASE], tmp_path)
    store_trial(tmp_path, "trial-300s", LOSS)
    assert check([CASE], tmp_path) == ["lone has opposite verdicts at two durations"]


def test_a_control_with_a_verdict_is_a_fault_and_so_is_an_empty_folder(tmp_path):
    assert check([CASE], tmp_path)
    store_trial(tmp_path, "control-60s", (0.8, 0.8))
    assert not check([CASE], tmp_path)
    store_trial(tmp_path, "control-60s", GAIN)
    assert check([CASE], tmp_path)


def test_the_sample_has_twenty_different_hosts():
    assert len({case.spec.seed for case in sample()}) == 20
