# SPDX-License-Identifier: GPL-2.0-only
"""Resuming a run, and what is left of it. The host is a stand-in, and nothing is timed."""

import json
import random
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench import chart, manifest, record, runner
from bench.__main__ import run_all
from bench.experiment import DEFAULT, KVMSCHED, Boot, Scenario, Side
from bench.report import TIMES
from bench.stats import Bound, geomean
from lab import LabError

SIDES = [Side(name, 3, ["a", "b"]) for name in (DEFAULT, KVMSCHED)]
BOOT = {"emulated": True, "versions": {"kernel": "7.3.8", "qemu": "10.0", "machine": "emulated"},
        "guests": 2, "vcpus": 2, "memory_mib": 256, "guest_cpus": [1, 2], "host_load": ["0.5"],
        "topology": ["# CPU,Core,Socket,Node", "0,0,0,0", "1,1,0,0", "2,1,0,0"],
        "kernel_config": {"HZ": "250"}, "tunables": {"halt_poll_ns": "200000"}, "governors": []}


class Bench:
    def __init__(self, output):
        self.options = runner.Options(output, 1, runner.Size(), False, {})
        self.boots = self.taken = 0
        self.fails_at = None

    @contextmanager
    def open_rig(self, scenario, boot, seconds, calibration, seed):
        self.boots += 1
        calibration.setdefault("work", self.boots)
        yield SimpleNamespace(rng=random.Random(), keep_busy=len, populate=len,
                              work=calibration["work"])

    def sample(self, rig):
        self.taken += 1
        if self.taken == self.fails_at:
            raise KeyboardInterrupt
        return {"rate": 1, "boot": self.boots, "work": rig.work}

    def run(self, sides=SIDES, **options):
        def judge(results, report):
            report.target("a", TIMES, geomean(results.ratio("a", "rate")), at_least=1)

        return runner.run(Scenario("toy", [Boot(dict.fromkeys("ab", self.sample), 2)], SIDES, judge,
                                   side=lambda rig, name: nullcontext()),
                          sides, self.options._replace(**options))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setattr(runner, "open_rig", bench.open_rig)
    monkeypatch.setattr(manifest, "describe", lambda rig: dict(BOOT))
    return bench


@pytest.fixture
def interrupted(bench):
    """In the second round, after one side has had its turn."""
    bench.fails_at = 7
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    return bench


def test_a_resumed_run_keeps_whole_rounds_and_its_calibration(interrupted, tmp_path):
    text = interrupted.run(resume=True)
    about, results = record.load(tmp_path / "toy.json")
    assert sorted((each.round, each.metrics["boot"]) for each in results.samples) == (
        [(0, 1)] * 4 + [(1, 2)] * 4 + [(2, 2)] * 4)
    assert {each.metrics["work"] for each in results.samples} == {1}
    assert not about["partial"] and "n=3: met" in text
    assert not (tmp_path / "toy-aborted.json").exists()


def test_resuming_a_finished_run_boots_nothing(bench):
    assert bench.run() == bench.run(resume=True)
    assert bench.boots == 1


def test_another_command_cannot_resume_it_and_loses_nothing(interrupted, tmp_path):
    before = (tmp_path / "toy-aborted.json").read_text()
    with pytest.raises(LabError, match="'seed' differs"):
        interrupted.run(resume=True, seed=2)
    assert (tmp_path / "toy-aborted.json").read_text() == before


def test_a_tuning_run_leaves_the_checkpoint_of_a_whole_one(interrupted, tmp_path):
    before = (tmp_path / "toy-aborted.json").read_text()
    interrupted.run(SIDES[:1])
    assert (tmp_path / "toy-aborted.json").read_text() == before


def test_another_build_or_kernel_cannot_resume_it(interrupted, tmp_path, monkeypatch):
    monkeypatch.setitem(BOOT, "versions", {"kernel": "7.4"})
    with pytest.raises(LabError, match="cannot go on with .*7.4"):
        interrupted.run(resume=True)
    (tmp_path / "kvmsched").write_text("rebuilt")
    monkeypatch.setattr(manifest.image, "BUILD", tmp_path)
    with pytest.raises(LabError, match="'digest' differs"):
        interrupted.run(resume=True)


@pytest.mark.parametrize("text, cause", [
    ("", "Expecting value"), ("[]", "list indices"), ("{}", "lacks 'schema'"),
    ('{"schema": 2}', "schema is 2")])
def test_a_damaged_checkpoint_is_named(bench, tmp_path, text, cause):
    (tmp_path / "toy-aborted.json").write_text(text)
    with pytest.raises(LabError, match=f"toy-aborted.json: .*{cause}"):
        bench.run(resume=True)


def test_results_without_a_plan_still_open(tmp_path):
    sample = {"round": 0, "side": DEFAULT, "case": "a", "at_s": 1.0, "metrics": {"rate": 2.0}}
    (tmp_path / "old.json").write_text(json.dumps(
        {"schema": 1, "scenario": "old", "manifest": {"seed": 1}, "samples": [sample]}))
    assert record.load(tmp_path / "old.json")[1].series(DEFAULT, "a", "rate") == {0: 2}


def test_results_of_the_first_release_can_be_read():
    text = record.show(Path(__file__).with_name("results-0.1.0.json"))
    assert "python3 -m bench scatter at 5aa853e" in text
    assert ["block-2x,", "rate", "110", "220"] in [line.split() for line in text.splitlines()]


def test_the_report_says_where_it_ran(bench, monkeypatch):
    monkeypatch.setitem(BOOT, "lockstep", {"exit_ns": 200, "refill_ns": 2000})
    text = bench.run()
    assert "EMULATED" in text and "an exit costs 0.2 us, and a refill 2 us" in text


def test_a_label_stays_text_in_the_chart(tmp_path):
    chart.draw(tmp_path / "chart.svg", "title", [('a"`echo b`<c>', 2, Bound(1, 3)),
                                                 ("lone", 0.5, Bound())])
    svg = (tmp_path / "chart.svg").read_text()
    assert "aecho b&lt;c>" in svg and "lone" in svg


def test_the_chart_has_room_for_the_worst_loss(tmp_path):
    chart.draw(tmp_path / "chart.svg", "title", [("loss", 0.1, Bound(0.05, 0.2))])
    assert "0.125x" in (tmp_path / "chart.svg").read_text()


def test_a_side_that_the_host_lacks_is_named_and_left_out(bench, monkeypatch):
    monkeypatch.setitem(BOOT, "left_out", {"other": "the kernel has no such knob"})
    sides = [*SIDES, Side("other", 3, ["a"])]
    assert "Without other: the kernel has no such knob" in bench.run(sides)
    bench.run(sides, resume=True)
    assert (bench.boots, bench.taken) == (1, 12)


def test_a_scenario_that_fails_spares_the_others(bench, tmp_path, capfd):
    def broken():
        raise LabError("the peer was ejected")

    assert not run_all([broken, bench.run], 2)
    assert "the peer was ejected" in capfd.readouterr().err
    assert "n=3: met" in (tmp_path / "toy.txt").read_text()
