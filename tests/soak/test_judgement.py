# SPDX-License-Identifier: GPL-2.0-only
"""The parts of the soak that need no host: its plan, its verdict and its way with failures."""

import itertools
import json
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from soak import checks, growth, run
from soak.faults import FAULTS, Ends, Fault, Uses
from soak.plan import Step, plan
from soak.record import Record


def steps(seed, count=200):
    return list(itertools.islice(plan(seed, list(FAULTS)), count))


def samples(name, values, life=1, load=1):
    return [growth.Sample(0, (1, life), load, {name: value}) for value in values]


def test_a_seed_decides_the_plan():
    assert steps(1) == steps(1) != steps(2)


@pytest.mark.parametrize("seed", range(3))
def test_every_fault_comes_early_and_a_daemon_then_lives_long(seed):
    first, later = steps(seed)[:len(FAULTS)], steps(seed)[len(FAULTS):][:50]
    assert {step.faults[0] for step in first} == set(FAULTS)
    assert all(FAULTS[name].ends < Ends.DAEMON for step in later for name in step.faults)


def test_pairs_use_nothing_in_common():
    pairs = [step.faults for step in steps(1) if len(step.faults) == 2]
    assert pairs and not any(FAULTS[a].uses & FAULTS[b].uses for a, b in pairs)


def test_a_leak_is_growth_and_a_spike_is_not():
    assert list(growth.growth(samples("daemon.descriptors", [9, 9, 9, 10, 10, 11])))
    assert not list(growth.growth(samples("daemon.descriptors", [9, 9, 30, 9, 9, 30])))


def test_a_reload_does_not_hide_a_leak():
    sawtooth = [each for load in range(3) for each in samples("entries.vms", range(6), load=load)]
    assert ["one load" in line for line in growth.growth(sawtooth)] == [True] * 3


def test_a_failure_is_recorded_and_the_soak_goes_on(tmp_path, monkeypatch):
    @contextmanager
    def open_site(*args):
        boots.append(args)
        yield Mock()

    boots = []
    monkeypatch.setattr(run, "open_site", open_site)
    monkeypatch.setattr(run, "_examine", lambda site: (["the dump"], False))
    monkeypatch.setattr(checks, "scheduler", Mock())
    monkeypatch.setattr(checks, "ALL", ())
    monkeypatch.setattr(growth, "sample", lambda site, boot: samples("a", [1])[0])
    monkeypatch.setitem(FAULTS, "good", Fault(lambda site, dose: "fine", Uses.LOAD))
    monkeypatch.setitem(FAULTS, "bad", Fault(lambda site, dose: 1 / 0, Uses.QEMU))

    record = Record(tmp_path / "run", 7, "--seed 7")
    soak = run.Soak(record, "7.3", linux=False)
    for number, faults in enumerate((["good"], ["good", "bad"], ["good"]), 1):
        soak.take(Step(number, faults, 1, 0))
    assert not record.report(complete=True) and len(boots) == 2
    log = (tmp_path / "run/log.jsonl").read_text().splitlines()
    assert [json.loads(line)["event"] for line in log] == [
        "start", "step", "done", "step", "failure", "step", "done", "end"]
    assert "the dump" in (tmp_path / "run/step-2.txt").read_text()
