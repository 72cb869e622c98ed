# SPDX-License-Identifier: GPL-2.0-only
"""Means, and what they say about a target.

In lockstep a figure is judged on its mean, and shown with the range of its samples. On hardware
the machine itself is noisy, so a figure has a 95% interval, and only the whole of that decides.
"""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

# One value for each round. Values of the same round began from the same shuffle, and form a pair.
Series = dict[int, float]

CONFIDENCE = 0.95


class Bound(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Estimate(NamedTuple):
    value: float
    samples: tuple[float, ...] = ()
    geometric: bool = False

    def span(self, exact: bool) -> Bound:
        count = len(self.samples)
        if exact and count:
            return Bound(min(self.samples), max(self.samples))
        if count < 2 or (self.geometric and not self.value):
            return Bound()
        from scipy.stats import t  # type: ignore[import]  # Only hardware needs it installed.
        values = list(map(math.log, self.samples)) if self.geometric else self.samples
        margin = t.ppf((1 + CONFIDENCE) / 2, count - 1) * statistics.stdev(values) / count ** 0.5
        ends = [statistics.fmean(values) + sign * float(margin) for sign in (-1, 1)]
        low, high = map(math.exp, ends) if self.geometric else ends
        return Bound(min(low, self.value), max(high, self.value))


UNKNOWN = Estimate(math.nan)


def verdict(estimate: Estimate, bound: Bound, exact: bool) -> str:
    if exact:
        return "met" if bound.holds(estimate.value) else "missed"
    low, high = estimate.span(exact)
    if bound.holds(low) and bound.holds(high):
        return "met"
    return "missed" if high < bound.low or bound.high < low else "undecided"


def mean(series: Series) -> Estimate:
    values = tuple(series.values())
    if not values or not all(map(math.isfinite, values)):
        return UNKNOWN
    return Estimate(statistics.fmean(values), values)


def geomean(series: Series) -> Estimate:
    """The mean for ratios: halving and doubling cancel."""
    values = mean(series).samples
    return Estimate(math.prod(values) ** (1 / len(values)), values, True) if values else UNKNOWN


def always(series: Series) -> Estimate:
    """For a ceiling that must hold every time: the worst sample."""
    estimate = mean(series)
    return estimate._replace(value=max(estimate.samples, default=math.nan))


def quotient(above: Series, below: Series) -> Series:
    return {key: above[key] / below[key] if below[key] else math.inf
            for key in above if key in below}


def pool(parts: Iterable[Series]) -> Series:
    """The geometric mean of each round that all parts have."""
    every = list(parts)
    return {key: math.prod(part[key] for part in every) ** (1 / len(every))
            for key in every[0] if all(key in part for part in every)}
