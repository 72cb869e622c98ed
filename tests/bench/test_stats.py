# SPDX-License-Identifier: GPL-2.0-only
"""The intervals and verdicts, against printed tables and against simulation."""

import math
import random

import pytest

from bench import stats
from bench.stats import Bound


def test_interval_of_a_mean() -> None:
    estimate = stats.mean({0: 1, 1: 2, 2: 3})
    assert estimate.span(exact=False) == pytest.approx((-0.484, 4.484), abs=0.001)
    assert (estimate.value, estimate.span(exact=True)) == (2, (1, 3))


def test_paired_intervals_cover_the_truth_despite_drift() -> None:
    rng = random.Random(1)
    estimates = []
    for _ in range(400):
        drift = {n: rng.uniform(1, 10) for n in range(6)}
        ours, default = ({n: gain * speed * rng.lognormvariate(0, 0.1)
                          for n, speed in drift.items()} for gain in (1.25, 1))
        estimates.append(stats.geomean(stats.quotient(ours, default)).span(exact=False))
    assert 368 <= sum(each.low <= 1.25 <= each.high for each in estimates) <= 392
    assert max(each.high / each.low for each in estimates) < 2


@pytest.mark.parametrize("values, on_hardware, in_lockstep", [
    ((0.999, 1.001, 1), "met", "met"), ((0.97, 1.01, 1), "undecided", "met"),
    ((0.9, 1.0, 0.95), "undecided", "missed"), ((0.9, 0.91, 0.92), "missed", "missed"),
    ((1.1, 1.11, 1.12), "missed", "missed"), ((1,), "undecided", "met"),
    ((), "undecided", "missed"), ((1, math.inf), "undecided", "missed"),
    ((1, 0), "undecided", "missed")])
def test_the_mean_decides_in_lockstep_and_the_interval_on_hardware(values, on_hardware,
                                                                   in_lockstep):
    estimate = stats.geomean(dict(enumerate(values)))
    assert [stats.verdict(estimate, Bound(0.98, 1.02), exact) for exact in (False, True)] == [
        on_hardware, in_lockstep]


@pytest.mark.parametrize("exact, verdict", [(True, "missed"), (False, "undecided")])
def test_one_breach_spoils_a_ceiling_that_must_always_hold(exact, verdict):
    series = dict(enumerate([0.5] * 20 + [1.1]))
    assert stats.verdict(stats.mean(series), Bound(high=1), exact) == "met"
    assert stats.verdict(stats.always(series), Bound(high=1), exact) == verdict


def test_only_whole_rounds_are_paired_and_pooled() -> None:
    assert stats.quotient({0: 6, 1: 8}, {1: 4, 2: 5}) == {1: 2}
    assert stats.pool([{0: 2, 1: 3}, {0: 8}]) == {0: 4}
