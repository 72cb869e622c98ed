# SPDX-License-Identifier: GPL-2.0-only
"""What a scenario is made of, and the order in which its samples are taken."""

import random
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lab import GuestSpec, Host, Lockstep, Machine

from .report import Report
from .rig import Metrics, Rig
from .scheduler import await_probes, kvmsched
from .stats import Series, quotient

DEFAULT = "default"
KVMSCHED = "kvmsched"

Case = Callable[[Rig], Metrics]


class Side(NamedTuple):
    """A scheduler: DEFAULT, KVMSCHED, "no-" and a mechanism that kvmsched lacks, or a peer."""

    name: str
    rounds: int
    cases: Sequence[str]


class Turn(NamedTuple):
    """One side's part of a round. Loading a scheduler is too slow to do for each sample."""

    round: int
    side: str
    cases: Sequence[str]


class Sample(NamedTuple):
    round: int
    side: str
    case: str
    at_s: float
    metrics: Metrics


@dataclass
class Results:
    samples: list[Sample] = field(default_factory=list)

    def series(self, side: str, case: str, metric: str) -> Series:
        return {sample.round: sample.metrics[metric] for sample in self.samples
                if (sample.side, sample.case) == (side, case) and metric in sample.metrics}

    def sides(self) -> list[str]:
        return sorted({sample.side for sample in self.samples})

    def ratio(self, case: str, metric: str, side: str = KVMSCHED, base: str = DEFAULT) -> Series:
        return quotient(self.series(side, case, metric), self.series(base, case, metric))


@contextmanager
def host_side(rig: Rig, name: str) -> Iterator[None]:
    """Puts the host under a side's scheduler."""
    if name == DEFAULT:
        yield
        return
    with kvmsched(rig.host, *([] if name == KVMSCHED else ["--disable", name.removeprefix("no-")])):
        await_probes(rig.host)
        yield


class Boot(NamedTuple):
    """A host, and the cases that run on it. A real host with fewer CPUs leaves them out."""

    cases: Mapping[str, Case]
    cpus: int
    guests: Sequence[int] = ()  # The vCPUs of each.
    prepare: Callable[[Rig], None] | None = None
    caches: int = 1
    threads: int = 1
    nodes: int = 1
    more_mib: int = 0  # For many neighbours.
    lockstep: Lockstep = Lockstep()
    kernel: str = Machine.kernel
    scales: bool = False  # To another number of CPUs, with its guests in proportion.

    def resized(self, cpus: int | None) -> "Boot":
        if not cpus or not self.scales:
            return self
        return self._replace(cpus=cpus, caches=1, guests=[
            max(2, round(vcpus * cpus / self.cpus)) for vcpus in self.guests])


@dataclass(frozen=True)
class Scenario:
    name: str
    boots: Sequence[Boot]
    sides: Sequence[Side]
    judge: Callable[[Results, Report], None]
    seconds: float = 1  # Of a sample in the lab.
    net: bool = False
    side: Callable[[Rig, str], AbstractContextManager[object]] = host_side
    adapt: Callable[[Host, GuestSpec], GuestSpec] | None = None  # Changes a guest before it boots.
    layers: Sequence[Callable[[], Path]] = ()  # Each gives one of Machine.layers.
    takes_peers: bool = False

    @property
    def cases(self) -> dict[str, Case]:
        return {name: case for boot in self.boots for name, case in boot.cases.items()}


def both_sides(rounds: int, *boots: Boot) -> list[Side]:
    """A guest alone repeats itself, so its cases get one round."""
    cases = [case for boot in boots for case in boot.cases]
    return [Side(name, 1 if alone else rounds, chosen)
            for name in (DEFAULT, KVMSCHED) for alone in (False, True)
            if (chosen := [case for case in cases if case.endswith("-1x") == alone])]


def narrow(sides: Sequence[Side], rounds: int | None, cases: Collection[str] | None,
           names: Collection[str] | None) -> list[Side]:
    """Applies the tuning options. None leaves things as the scenario has them."""
    kept = [Side(side.name, rounds or side.rounds,
                 [case for case in side.cases if not cases or case in cases])
            for side in sides if not names or side.name in names]
    return [side for side in kept if side.cases]


def plan(sides: Sequence[Side], seed: int) -> list[Turn]:
    """Fixes every sample beforehand, so that no result can decide when to stop."""
    rng = random.Random(seed)
    cases = sorted({case for side in sides for case in side.cases})
    names, turns = sorted({side.name for side in sides}), []
    for number in range(max(side.rounds for side in sides)):
        rng.shuffle(cases)
        for name in rng.sample(names, len(names)):
            own = [case for side in sides if side.name == name and number < side.rounds
                   for case in side.cases]
            if own:
                turns.append(Turn(number, name, sorted(own, key=cases.index)))
    return turns


def unfinished(turns: Sequence[Turn], samples: Sequence[Sample]) -> list[Turn]:
    """The whole of each round that lacks a sample: a pair must come from one boot."""
    taken = {sample[:3] for sample in samples}
    rounds = {turn.round for turn in turns for case in turn.cases
              if (turn.round, turn.side, case) not in taken}
    return [turn for turn in turns if turn.round in rounds]


def take_samples(scenario: Scenario, rig: Rig, turns: Sequence[Turn],
                 seed: int) -> Iterator[list[Sample]]:
    began, done, total = time.monotonic(), 0, sum(len(turn.cases) for turn in turns)
    for turn in turns:
        rig.keep_busy([])  # The scheduler loads sooner on a quiet host.
        rig.populate([])
        rig.side = turn.side
        with scenario.side(rig, turn.side):
            samples = []
            for case in turn.cases:
                rig.rng.seed(f"{seed} {turn.round} {case}")
                metrics = scenario.cases[case](rig)
                elapsed, done = time.monotonic() - began, done + 1
                samples.append(Sample(turn.round, turn.side, case, elapsed, metrics))
                print(f"{scenario.name}: {done}/{total}, {elapsed / done * (total - done):.0f} s "
                      f"left: {turn.side}, {case}", file=sys.stderr, flush=True)
        yield samples  # Only now is it known that the scheduler stayed loaded.
