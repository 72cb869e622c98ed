# SPDX-License-Identifier: GPL-2.0-only
"""The VMs that share a host with the guest under test."""

import random
from collections.abc import Sequence
from typing import NamedTuple


class Vm(NamedTuple):
    vcpus: int
    duty: int = 100  # The percentage of the time in which each vCPU has work.

    @property
    def demand(self) -> float:
        return self.vcpus * self.duty / 100


Mix = Sequence[Vm]


def parse(text: str) -> list[Vm]:
    return [Vm(*map(int, word.split("@"))) for word in text.split()]


def describe(mix: Mix) -> str:
    return " ".join(f"{vm.vcpus}@{vm.duty}".removesuffix("@100") for vm in mix)


def drawn(seed: object, demand: int, widest: int, idle_part: float = 0) -> list[Vm]:
    """VMs that want about `demand` CPUs together. Narrow ones are the most common."""
    rng = random.Random(f"mix {seed}")
    widths = [width for width in (1, 1, 2, 2, 2, 3, 4, 4, 4, 6, 8, 8, 12, 16, 24, 32)
              if width <= widest]
    mix: list[Vm] = []
    while (left := round(demand - sum(vm.demand for vm in mix))) > 0:
        duty = rng.choice((10, 20, 30, 40, 50)) if rng.random() < idle_part else 100
        mix.append(Vm(min(rng.choice(widths), left), duty))
    return sorted(mix, key=lambda vm: (-vm.duty, -vm.vcpus))


# For an 8-vCPU guest on 16 CPUs.
LISTED = {"even": parse("8 4 4 2 2 2 1 1"), "odd": parse("6 5 3 3 2 2 1"),
          "full": parse("8 8 8 8 8 4 4 4 2 2"),
          "half-idle": parse("8 4 1 4@30 4@30 4@30 2@30 2@30 2@30")}
