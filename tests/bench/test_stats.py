# SPDX-License-Identifier: GPL-2.0-only
"""The intervals and verdicts, against printed tables and against simulation."""

import math
import random

import pytest

from bench import stats
from bench.stats import Bound, Estimate


@pytest.mark.parametrize("freedom, table", [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042)])
def test_critical_values_match_the_table(freedom: int, table: float) -> None:
    assert stats.student_t(freedom) == pytest.approx(table, abs=0.002)


def test_interval_of_a_mean() -> None:
    assert stats.mean({0: 1, 1: 2, 2: 3}) == pytest.approx((2, -0.484, 4.484, 3), abs=0.001)


def test_paired_intervals_cover_the_truth_despite_drift() -> None:
    rng = random.Random(1)
    estimates = []
    for _ in range(400):
        drift = {n: rng.uniform(1, 10) for n in range(6)}
        ours, default = ({n: gain * speed * rng.lognormvariate(0, 0.1)
                          for n, speed in drift.items()} for gain in (1.25, 1))
        estimates.append(stats.geomean(stats.quotient(ours, default)))
    assert 368 <= sum(each.low <= 1.25 <= each.high for each in estimates) <= 392
    assert max(each.high / each.low for each in estimates) < 2


@pytest.mark.parametrize("low, high, expected", [
    (0.98, 1.02, "met"), (0.97, 1.0, "undecided"), (1.0, 1.03, "undecided"),
    (0.9, 1.1, "undecided"), (0.9, 0.97, "missed"), (1.03, 1.1, "missed")])
def test_a_verdict_needs_the_whole_interval(low: float, high: float, expected: str) -> None:
    assert stats.verdict(Estimate((low + high) / 2, low, high, 5), Bound(0.98, 1.02)) == expected


@pytest.mark.parametrize("series", [{}, {0: 9.0}, {0: 9.0, 1: 0.0}, {0: 9.0, 1: math.inf}])
def test_too_little_evidence_decides_nothing(series: stats.Series) -> None:
    for bound in (Bound(low=1), Bound(high=1)):
        assert stats.verdict(stats.geomean(series), bound) == "undecided"


def test_one_breach_spoils_a_ceiling_that_must_always_hold() -> None:
    series = dict(enumerate([0.5] * 20 + [1.1]))
    assert stats.verdict(stats.mean(series), Bound(high=1)) == "met"
    assert stats.verdict(stats.always(series), Bound(high=1)) == "undecided"


def test_only_whole_rounds_are_paired_and_pooled() -> None:
    assert stats.quotient({0: 6, 1: 8}, {1: 4, 2: 5}) == {1: 2}
    assert stats.pool([{0: 2, 1: 3}, {0: 8}]) == {0: 4}


def test_spread_is_relative_to_the_mean() -> None:
    wide = dict(enumerate([80.0, 120, 90, 110, 95, 105]))
    narrow = {n: 1000 + value - 100 for n, value in wide.items()}
    assert stats.spread_ratio(narrow, wide).value == pytest.approx(0.1)
    assert stats.verdict(stats.spread_ratio(narrow, wide), Bound(high=1)) == "met"
    assert stats.verdict(stats.spread_ratio(wide, narrow), Bound(high=1)) == "missed"
