# SPDX-License-Identifier: GPL-2.0-only
"""The order of faults, which depends on nothing but the seed."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .faults import FAULTS, Ends

# Each pass has every fault once that ends no more than this. Leaks need a long life to show.
PASSES = (Ends.DAEMON, Ends.NOTHING, Ends.NOTHING, Ends.SCHEDULER, Ends.SCHEDULER)
WATCHDOG_S = 32  # The kernel looks every 10 s for a task that has waited 20 s.
SECONDS = (2, 2, 2, 4, 4, 4, 4, 8, 8, WATCHDOG_S)
PAIR_ODDS = 0.4


class Step(NamedTuple):
    number: int
    faults: list[str]  # They strike at the same time.
    seconds: float
    seed: int


def plan(seed: int, names: Sequence[str]) -> Iterator[Step]:
    """Never ends. `names` must not be empty."""
    rng, numbers = random.Random(seed), itertools.count(1)
    for worst in itertools.cycle(PASSES):
        allowed = [name for name in names if FAULTS[name].ends <= worst]
        for name in rng.sample(allowed, len(allowed)):
            partners = [other for other in allowed if not FAULTS[other].uses & FAULTS[name].uses]
            paired = partners and rng.random() < PAIR_ODDS
            yield Step(next(numbers), [name, rng.choice(partners)] if paired else [name],
                       rng.choice(SECONDS), rng.randrange(2**31))
