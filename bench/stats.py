# SPDX-License-Identifier: GPL-2.0-only
"""Estimates with 95% intervals, and what they say about a target."""

import functools
import math
import random
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# One value for each round. Values of the same round were measured close together, and form a pair.
Series = dict[int, float]

CONFIDENCE = 0.95
RESAMPLES = 2000
FEWEST_FOR_SPREAD = 5


class Estimate(NamedTuple):
    value: float
    low: float = -math.inf
    high: float = math.inf
    samples: int = 0


UNKNOWN = Estimate(math.nan)


class Bound(NamedTuple):
    low: float = -math.inf
    high: float = math.inf


def verdict(estimate: Estimate, bound: Bound) -> str:
    """Met if the whole interval passes, and missed if all of it fails."""
    if bound.low <= estimate.low and estimate.high <= bound.high:
        return "met"
    if estimate.high < bound.low or bound.high < estimate.low:
        return "missed"
    return "undecided"


@functools.cache
def student_t(freedom: int) -> float:
    """The two-sided critical value.

    With t = sqrt(freedom) * tan(a), the density of a is proportional to cos(a) ** (freedom - 1).
    """
    step = 1e-5
    area = math.sqrt(math.pi) / 2 * math.exp(math.lgamma(freedom / 2)
                                             - math.lgamma((freedom + 1) / 2))
    angle, left = 0.0, CONFIDENCE * area
    while left > 0:
        left -= math.cos(angle + step / 2) ** (freedom - 1) * step
        angle += step
    return math.sqrt(freedom) * math.tan(angle)


def mean(series: Series) -> Estimate:
    values, count = list(series.values()), len(series)
    if not values or not all(map(math.isfinite, values)):
        return UNKNOWN
    centre = statistics.fmean(values)
    if count == 1:
        return Estimate(centre, samples=1)
    margin = student_t(count - 1) * statistics.stdev(values) / math.sqrt(count)
    return Estimate(centre, centre - margin, centre + margin, count)


def geomean(series: Series) -> Estimate:
    """The mean for ratios: halving and doubling cancel."""
    if not series or not all(0 < value < math.inf for value in series.values()):
        return UNKNOWN
    logs = mean({key: math.log(value) for key, value in series.items()})
    if logs.samples == 1:
        return Estimate(math.exp(logs.value), samples=1)
    return Estimate(math.exp(logs.value), math.exp(logs.low), math.exp(logs.high), logs.samples)


def always(series: Series) -> Estimate:
    """For a ceiling that must hold every time: the interval reaches up to the worst sample."""
    estimate = mean(series)
    return estimate._replace(high=max([estimate.high, *series.values()]))


def quotient(above: Series, below: Series) -> Series:
    """Divides pair by pair, which cancels the machine's drift."""
    return {key: above[key] / below[key] if below[key] else math.inf
            for key in above if key in below}


def pool(parts: Iterable[Series]) -> Series:
    """The geometric mean of each round that all parts have.

    Samples of one round share its conditions, so together they count as one.
    """
    every = list(parts)
    return {key: math.prod(part[key] for part in every) ** (1 / len(every))
            for key in every[0] if all(key in part for part in every)}


def spread_ratio(above: Series, below: Series) -> Estimate:
    """The ratio of the coefficients of variation, with a bootstrap interval over the pairs."""
    def variation(series: Series, keys: Sequence[int]) -> float:
        values = [series[key] for key in keys]
        return statistics.stdev(values) / statistics.fmean(values) if any(values) else 0

    def ratio(keys: Sequence[int]) -> float:
        base = variation(below, keys)
        return variation(above, keys) / base if base else math.inf

    keys = sorted(above.keys() & below.keys())
    if len(keys) < FEWEST_FOR_SPREAD:
        return Estimate(ratio(keys), samples=len(keys)) if len(keys) > 1 else UNKNOWN
    rng = random.Random(0)
    ratios = sorted(ratio(rng.choices(keys, k=len(keys))) for _ in range(RESAMPLES))
    tail = round(RESAMPLES * (1 - CONFIDENCE) / 2)
    return Estimate(ratio(keys), ratios[tail], ratios[-tail - 1], len(keys))
