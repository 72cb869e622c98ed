# SPDX-License-Identifier: GPL-2.0-only
"""The CPU time that each VM is owed, worked out without any of the scheduler's code."""

from collections.abc import Sequence
from typing import NamedTuple


class Claim(NamedTuple):
    weight: float
    limit: float  # In CPUs: the least of its quota, its vCPUs and what it asks for.


def max_min_shares(cpus: float, claims: Sequence[tuple[float, float]]) -> list[float]:
    """Divides `cpus` by weight, and hands on what a claim cannot use.

    A claim may be a plain pair, which is much quicker to make than a Claim.
    """
    shares = [0.0] * len(claims)
    total = sum([weight for weight, _ in claims])
    levels = [limit / weight for weight, limit in claims]
    for index in sorted(range(len(claims)), key=levels.__getitem__):
        weight, limit = claims[index]
        share = cpus * weight / total
        shares[index] = share = limit if limit < share else share
        cpus -= share
        total -= weight
    return shares
