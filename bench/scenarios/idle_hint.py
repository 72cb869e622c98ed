# SPDX-License-Identifier: GPL-2.0-only
"""Does a guest gain from knowing which of its vCPUs would run at once?

A guest of four vCPUs runs two threads that sleep and wake. Pinned, it has two vCPUs on each CPU.
"""

import dataclasses
import functools
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager

from lab import GuestSpec, Host, LabError

from .. import hint
from ..experiment import DEFAULT, KVMSCHED, Results, Scenario, Side, host_side
from ..report import TIMES, WHOLE, Report
from ..rig import WARMUP_S, Metrics, Rig, finish
from ..scheduler import kvmsched
from ..stats import Series, geomean

ROUNDS = 8
WIDE_VCPUS = 4
MOVE_EVERY_S = 0.5
WINDOW = f"--warmup {WARMUP_S} --seconds {4 * MOVE_EVERY_S}"
# The sides besides stock on both. KVMSCHED runs on both, with the hint on.
HOST_ALONE, NO_HINT = "host-alone", "no-hint"


def adapt(host: Host, spec: GuestSpec) -> GuestSpec:
    if spec.name == "vm0":
        spec = dataclasses.replace(spec, vcpus=WIDE_VCPUS)
    return hint.with_hint_device(host, spec)


def prepare(rig: Rig) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(hint.load_drivers, rig.guests))


@contextmanager
def side(rig: Rig, name: str) -> Iterator[None]:
    args = ["--disable", "hint"] * (name == NO_HINT)
    guests = {NO_HINT: rig.guests[:1], KVMSCHED: rig.guests}.get(name, [])
    schedulers: list[AbstractContextManager[object]] = [
        host_side(rig, KVMSCHED if name == HOST_ALONE else name),
        *(kvmsched(guest, *args, command="guest") for guest in guests)]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            list(threads.map(stack.enter_context, schedulers))
        yield


def _pin(rig: Rig, pinned: bool) -> None:
    """Deals the first guest's vCPUs over the CPUs, and frees the second's."""
    cpus = rig.host.guest_cpus
    everywhere = ",".join(map(str, cpus))
    masks = {tid: str(cpus[n % len(cpus)]) if pinned else everywhere
             for n, tid in enumerate(rig.tids[0])} | dict.fromkeys(rig.tids[1], everywhere)
    rig.host.run(" && ".join(f"taskset -pc {mask} {tid}" for tid, mask in masks.items()))


def _wakeups(rig: Rig) -> Metrics:
    return finish(rig.guests[0].start(f"wakeups --work {rig.work} {WINDOW}"))


def _beside_mover(pinned: bool, rig: Rig) -> Metrics:
    """The neighbour's vCPUs are on one CPU at a time, and keep it busy."""
    _pin(rig, pinned)
    cpus = rig.rng.sample(rig.host.guest_cpus, rig.cpus)
    mover = rig.host.start(f"roam --every {MOVE_EVERY_S} {','.join(map(str, cpus))} "
                           + " ".join(map(str, rig.tids[1])))
    rig.keep_busy([1])
    metrics = _wakeups(rig)
    mover.signal(signal.SIGKILL)
    if (end := mover.wait()).status != -signal.SIGKILL:
        raise LabError(f"the neighbour stopped moving: {end.stderr}")
    return metrics


def _evenly(busy: bool, rig: Rig) -> Metrics:
    """Pinned or not as the round's seed has it, alike on every side."""
    _pin(rig, rig.rng.random() < 0.5)
    rig.keep_busy([1] * busy)
    return _wakeups(rig)


def _alone(rig: Rig) -> Metrics:
    """One VM with a CPU for each vCPU, and a thread for each that blocks at a barrier."""
    rig.keep_busy([])
    _pin(rig, False)
    return finish(rig.guests[1].start(f"barrier block --work {rig.work} {WINDOW}"))


MIXED = {"pinned": functools.partial(_beside_mover, True),
         "unpinned": functools.partial(_beside_mover, False)}
EVEN = {"quiet": functools.partial(_evenly, False), "busy": functools.partial(_evenly, True)}
CASES = MIXED | EVEN | {"alone": _alone}
SIDES = [Side(DEFAULT, ROUNDS, list(CASES)), Side(HOST_ALONE, ROUNDS, list(MIXED)),
         Side(NO_HINT, ROUNDS, list(MIXED)), Side(KVMSCHED, ROUNDS, list(CASES))]


def _run_time(results: Results, case: str, base: str) -> Series:
    """With the hint, over that of another side."""
    return results.ratio(case, "rate", base, KVMSCHED)


def judge(results: Results, report: Report) -> None:
    for title, metric in (("rounds a second", "rate"), ("median wake-up delay, us", "p50_us"),
                          ("99th percentile of the wake-up delay, us", "p99_us")):
        table = report.table(title, *(side.name for side in SIDES), "ratio")
        for case in CASES:
            table.row(case, WHOLE,
                      *(geomean(results.series(side.name, case, metric)) for side in SIDES),
                      geomean(results.ratio(case, metric)), ratios=1)

    for case in MIXED:
        report.target(f"{case}: run time over stock", TIMES,
                      geomean(_run_time(results, case, DEFAULT)), at_most=0.7)
        report.target(f"{case}: 99th percentile over stock", TIMES,
                      geomean(results.ratio(case, "p99_us")), at_most=0.5)
    report.target("pinned, hint on over off (one of two will do): run time", TIMES,
                  geomean(_run_time(results, "pinned", NO_HINT)), at_most=0.85)
    report.target("pinned, hint on over off (one of two will do): 99th percentile", TIMES,
                  geomean(results.ratio("pinned", "p99_us", base=NO_HINT)), at_most=0.5)
    report.target("unpinned, hint on over off: throughput", TIMES,
                  geomean(results.ratio("unpinned", "rate", base=NO_HINT)), at_least=0.98)
    for case in EVEN:
        report.target(f"{case}: throughput over stock", TIMES,
                      geomean(results.ratio(case, "rate")), at_least=0.98)


SCENARIO = Scenario("idle-hint", guests=2, cases=CASES, sides=SIDES, judge=judge, prepare=prepare,
                    side=side, adapt=adapt)
