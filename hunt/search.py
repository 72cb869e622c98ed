# SPDX-License-Identifier: GPL-2.0-only
"""One search, in the simulator or in the lab: known faults, then random hosts, then shrinking."""

import itertools
import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import NamedTuple

from . import hostfile, known, promises
from .generator import CACHE_SIZES, draw_host, draw_machine
from .known import Fault
from .lockstep import AFFINITY, SCX, Lab
from .model import HostSpec, Topology
from .run import Finding
from .shrink import Trial, shrink

HOSTS_PER_SEED = 100_000  # The hosts of search N have the seeds from N times this.
SEARCHING = 0.6  # Of the time. The rest is for shrinking, if there is anything to shrink.
QUEUED_PER_JOB = 100  # Verdicts are taken in order, and one large host takes as long as so many.
# A boot and a load cost as much as two or three hosts. The first boots have fewer hosts each, so
# that even a short search sees each shape of machine.
HOSTS_PER_FIRST_BOOT, HOSTS_PER_BOOT = 4, 12
SHAPES = ("caches", "nodes", "one cache")
LAB_WARMUP_S = {SCX: 0.5, AFFINITY: 2.5}  # The second has to find the VMs, and to sample them.
LAB_SECONDS = 2
LAB_WAKEUPS_PER_CPU = 750  # In a second. The emulator's cost follows them.


class Ground(NamedTuple):
    """Where hosts are run."""

    name: str
    judge: Callable[[Sequence[HostSpec]], list[list[Finding]]]
    trial: Trial  # The same for one host, and without repeats.
    faults: tuple[Fault, ...]
    options: str = ""  # That choose it on the command line.

    def replay_command(self, path: Path) -> str:
        return f"python3 -m hunt replay {self.options}{os.path.relpath(path)}"


def _broken_on_each(specs: Sequence[HostSpec]) -> list[list[Finding]]:
    return list(map(promises.broken_on, specs))


def in_simulator() -> Ground:
    return Ground("simulator", _broken_on_each, promises.broken_on,
                  tuple(each for each in known.FAULTS if not each.is_in_lab))


def in_lab(lab: Lab) -> Ground:
    return Ground("lab", lab.harmed_on, lambda spec: lab.compare([spec])[0],
                  tuple(each for each in known.FAULTS if each.is_in_lab and lab.backend == SCX),
                  "--lab " + f"--backend {lab.backend} " * (lab.backend != SCX))


def simulator_hosts(seed: int, most_cpus: int) -> Iterator[list[HostSpec]]:
    for number in range(HOSTS_PER_SEED):
        yield [draw_host(seed * HOSTS_PER_SEED + number, most_cpus)]


def shape_of(machine: Topology) -> str:
    return "nodes" if machine.nodes > 1 else "caches" if machine.caches > 1 else "one cache"


def _lab_machines(rng: Random, most_cpus: int) -> Iterator[Topology]:
    """The shapes take turns, since a search boots too few machines to leave them to chance."""
    for shape in itertools.cycle(SHAPES if most_cpus >= 2 * min(CACHE_SIZES) else ["one cache"]):
        while shape_of(machine := draw_machine(rng, most_cpus)) != shape:
            pass
        yield machine


def _without_terms(spec: HostSpec) -> HostSpec:
    """For a backend that has no reservations, limits or classes."""
    return replace(spec, changes=tuple(each for each in spec.changes if each.is_of_group),
                   tenants=tuple(replace(each, reserve=0, limit=0, class_="normal")
                                 for each in spec.tenants))


def lab_hosts(seed: int, most_cpus: int, backend: str = SCX) -> Iterator[list[HostSpec]]:
    """The hosts of a batch have one machine and one kernel, and so share a boot and a load."""
    seeds = itertools.count(seed * HOSTS_PER_SEED)
    for number, machine in enumerate(_lab_machines(Random(seed), most_cpus)):
        hosts = (draw_host(each, machine=machine, warmup_s=LAB_WARMUP_S[backend],
                           seconds=LAB_SECONDS) for each in seeds)
        batch = list(itertools.islice(
            (spec for spec in hosts if spec.wakeups_per_s <= LAB_WAKEUPS_PER_CPU * machine.cpus),
            HOSTS_PER_FIRST_BOOT if number < len(SHAPES) else HOSTS_PER_BOOT))
        yield [replace(spec if backend == SCX else _without_terms(spec), kernel=batch[0].kernel)
               for spec in batch]


def _trimmed(batches: Iterator[list[HostSpec]], most_hosts: int,
             deadline: float) -> Iterator[list[HostSpec]]:
    """A batch in the lab takes minutes, so the last is cut to what will fit at the pace so far."""
    began, nr_hosts = time.monotonic(), 0
    for batch in batches:
        now, room = time.monotonic(), float(most_hosts - nr_hosts)
        if nr_hosts and now > began:
            room = min(room, nr_hosts * (deadline - now) / (now - began))
        batch = batch[:int(max(1, room))]
        yield batch
        nr_hosts += len(batch)
        if nr_hosts >= most_hosts:
            return


def _judged(ground: Ground, batches: Iterator[list[HostSpec]],
            jobs: int) -> Generator[tuple[list[HostSpec], list[list[Finding]]], None, None]:
    """Each batch with its findings, in the same order for any number of jobs."""
    if jobs == 1:
        yield from ((batch, ground.judge(batch)) for batch in batches)
        return
    pool = ProcessPoolExecutor(jobs)
    try:
        submitted = ((batch, pool.submit(ground.judge, batch)) for batch in batches)
        queue = deque(itertools.islice(submitted, QUEUED_PER_JOB * jobs))
        while queue:
            batch, future = queue.popleft()
            yield batch, future.result()
            queue.extend(itertools.islice(submitted, 1))
    finally:
        pool.shutdown(cancel_futures=True)


class Catch(NamedTuple):
    spec: HostSpec
    finding: Finding
    fault: Fault | None


def describe(spec: HostSpec) -> str:
    return f"{len(spec.tenants)} tenants on {spec.machine.cpus} CPUs"


def smallest(ground: Ground, spec: HostSpec, finding: Finding,
             deadline: float) -> tuple[HostSpec, Finding]:
    """A step of shrinking is tried only once, so the end has to be confirmed as any suspect is."""
    small, _ = shrink(spec, finding, ground.trial, deadline)
    again = ground.judge([small])[0] if small is not spec else []
    return next(((small, each) for each in again if each.is_like(finding)), (spec, finding))


@dataclass
class Search:
    ground: Ground
    folder: Path
    jobs: int = 1  # Processes that judge hosts. The lab can have only one.
    shrinks: bool = True
    nr_hosts: int = 0
    nr_failing: int = 0
    catches: list[Catch] = field(default_factory=list)  # The worst of each check on each host.
    mended: list[Fault] = field(default_factory=list)
    new: list[Path] = field(default_factory=list)

    def say(self, text: str) -> None:
        print(f"{self.ground.name}: {text}", flush=True)

    def _catch(self, spec: HostSpec, finding: Finding) -> Catch:
        return Catch(spec, finding, known.match(spec, finding, self.ground.faults))

    def check_known(self) -> None:
        for fault in self.ground.faults:
            spec = hostfile.load(fault.path)
            # Chance can hide a fault in the lab, so it gets a second run before it counts as gone.
            if not any(finding.check == fault.check for _ in range(2)
                       for finding in self.ground.trial(spec)):
                self.mended.append(fault)
                self.say(f"MENDED: {fault.name} no longer fails, so take it out of hunt/known.py")

    def look(self, batches: Iterator[list[HostSpec]], most_hosts: int, deadline: float,
             deadline_if_caught: float = math.inf) -> None:
        batches = _trimmed(batches, most_hosts, deadline)
        with closing(_judged(self.ground, batches, self.jobs)) as judged:
            for batch, verdicts in judged:
                for spec, findings in zip(batch, verdicts):
                    self.nr_hosts += 1
                    self.nr_failing += bool(findings)
                    worst = {finding.check: finding for finding in reversed(findings)}
                    self.catches += [self._catch(spec, finding) for finding in worst.values()]
                now = time.monotonic()
                if now > deadline or (self.catches and now > deadline_if_caught):
                    break

    def _in_order(self) -> list[Catch]:
        """What is new comes first. Then the checks take turns, each with its cheapest hosts."""
        turns = Counter[str]()

        def rank(catch: Catch) -> tuple[bool, int]:
            turns[catch.finding.check] += 1
            return bool(catch.fault), turns[catch.finding.check]

        return sorted(sorted(self.catches, key=lambda catch: len(catch.spec.tenants)), key=rank)

    def _store(self, catch: Catch, original: HostSpec) -> Path:
        path = self.folder / f"{self.ground.name}-{original.seed}-{catch.finding.check}.json"
        hostfile.save(catch.spec, path)
        with (self.folder / f"{self.ground.name}.txt").open("a") as index:
            print(f"{path.name}: {describe(catch.spec)}: {catch.finding}", file=index)
        return path

    def shrink_and_report(self, deadline: float) -> None:
        """It stores all that is new or that it shrinks, and shows a known fault only once."""
        shown: set[Fault | str] = set()
        for catch in self._in_order():
            original, is_late = catch.spec, time.monotonic() > deadline
            if is_late and catch.fault in shown:
                continue
            if not is_late:
                # Whether a finding is new must not depend on whether there was time to shrink it.
                small = self._catch(*smallest(self.ground, original, catch.finding, deadline))
                catch = small._replace(fault=small.fault or catch.fault)
            path = self._store(catch, original)
            if not catch.fault:
                self.new.append(path)
            kind = catch.fault or catch.finding.check
            if kind in shown and (catch.fault or is_late):
                continue
            shown.add(kind)
            self.say(f"{f'known, perhaps {catch.fault.name}' if catch.fault else 'NEW'}: "
                     f"{catch.finding}\n    host {original.seed}: {describe(original)}"
                     + f", shrunk to {describe(catch.spec)}" * (catch.spec is not original)
                     + f"\n    {self.ground.replay_command(path)}")

    def run(self, batches: Iterator[list[HostSpec]], seconds: float, most_hosts: int) -> None:
        began = time.monotonic()
        (self.folder / f"{self.ground.name}.txt").unlink(missing_ok=True)
        self.check_known()
        try:
            self.look(batches, most_hosts, began + seconds,
                      began + SEARCHING * seconds if self.shrinks else math.inf)
        except BaseException:  # What hours of searching have found must outlast a failure.
            self.shrink_and_report(-math.inf)
            self.say(f"it has stopped after {self.nr_hosts} hosts")
            raise
        self.shrink_and_report(began + seconds if self.shrinks else -math.inf)

    def summary(self) -> str:
        checks = Counter(catch.finding.check for catch in self.catches).most_common()
        return (f"{self.ground.name}: {self.nr_failing} of {self.nr_hosts} hosts fail"
                + f" ({', '.join(f'{check} {count}' for check, count in checks)})" * bool(checks)
                + f"; new findings: {len(self.new)}; mended faults: {len(self.mended)}")

    @property
    def has_passed(self) -> bool:
        return not self.new and not self.mended
