# SPDX-License-Identifier: GPL-2.0-only
"""The CPU time that each VM is owed, worked out without any of the scheduler's code."""

from collections.abc import Sequence
from typing import NamedTuple


class Claim(NamedTuple):
    weight: float
    limit: float  # In CPUs: the least of its quota, its vCPUs and what it asks for.


def max_min_shares(cpus: float, claims: Sequence[Claim]) -> list[float]:
    """Divides `cpus` by weight, and hands on what a claim cannot use."""
    shares = [0.0] * len(claims)
    weight = sum(claim.weight for claim in claims)
    for index, claim in sorted(enumerate(claims), key=lambda item: item[1].limit / item[1].weight):
        shares[index] = min(claim.limit, cpus * claim.weight / weight)
        cpus -= shares[index]
        weight -= claim.weight
    return shares
