# SPDX-License-Identifier: GPL-2.0-only
"""Weighted max-min shares."""

import random

import pytest

from bench.ideal import Claim, max_min_shares


def test_what_a_capped_vm_leaves_goes_by_weight() -> None:
    claims = [Claim(1, 40), Claim(2, 40), Claim(4, 8)]
    assert max_min_shares(40, claims) == pytest.approx([32 / 3, 64 / 3, 8])


def test_nothing_is_wasted_and_only_a_limit_holds_a_vm_back() -> None:
    rng = random.Random(1)
    for _ in range(500):
        claims = [Claim(rng.randint(1, 100), rng.uniform(0, 4)) for _ in range(rng.randint(1, 8))]
        shares = max_min_shares(8, claims)
        assert sum(shares) == pytest.approx(min(8, sum(claim.limit for claim in claims)))
        level = max(share / claim.weight for share, claim in zip(shares, claims))
        assert shares == pytest.approx([min(limit, level * weight) for weight, limit in claims])
