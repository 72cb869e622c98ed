# SPDX-License-Identifier: GPL-2.0-only
"""The order of samples, and the way from samples to verdicts."""

from collections import Counter

import pytest

from bench.experiment import DEFAULT, KVMSCHED, Results, Sample, plan
from bench.report import Report
from bench.scenarios import SCENARIOS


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


@pytest.mark.parametrize("name", sorted(SCENARIOS.keys() - {"demo"}))
def test_without_samples_every_target_is_undecided(name: str) -> None:
    assert set(verdicts(name, Results()).values()) == {"undecided"}


def test_efficiency_discounts_what_sharing_costs_any_workload() -> None:
    rates = {(DEFAULT, "compute-1x"): 100, (KVMSCHED, "compute-2x"): 50,
             (DEFAULT, "spin-1x"): 1000, (KVMSCHED, "spin-2x"): 460,
             (DEFAULT, "block-1x"): 1000, (KVMSCHED, "block-2x"): 440}
    found = verdicts("spin", Results([Sample(n, side, case, 0, {"rate": rate})
                                      for n in range(3) for (side, case), rate in rates.items()]))
    assert (found["spin-2x: efficiency"], found["block-2x: efficiency"]) == ("met", "missed")


def test_a_gain_taken_from_a_larger_share_is_exposed() -> None:
    results = Results([
        Sample(n, side, "block-2x", 0, {"rate": 100 * cpus, "cpus": cpus, "rate_per_cpu": 100})
        for n in range(3) for side, cpus in ((DEFAULT, 1), (KVMSCHED, 1.5))])
    assert [verdict for claim, verdict in verdicts("scatter", results).items()
            if claim.startswith("block-2x") and "default's" in claim] == ["met", "missed"]


def test_affinity_is_held_to_the_better_pinning_of_each_case() -> None:
    def judged(rate_of_packed_block: float) -> dict[str, str]:
        return verdicts("affinity", Results([
            Sample(n, side, case, 0, {"rate": rate_of_packed_block
                                      if (side, case) == ("packed", "block-2x") else rate})
            for n in range(3) for case in ("block-2x", "spin-2x", "compute-2x")
            for side, rate in ((KVMSCHED, 100), ("spread", 100), ("packed", 50))]))

    claim = "steady load, pooled: throughput over the best pinning's"
    assert (judged(50)[claim], judged(200)[claim]) == ("met", "missed")
