# SPDX-License-Identifier: GPL-2.0-only
"""Does a guest gain from knowing which of its vCPUs would run at once?

A guest of four vCPUs runs two threads that sleep and wake. Pinned, it has two vCPUs on each CPU.

The report of 2021 that proposed a hint ran PARSEC in guests of 16 and 112 vCPUs. That is too slow
to emulate, so a barrier that blocks, with a thread for every other vCPU, stands in for it.
"""

import functools
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager

from lab import GuestSpec, Host, LabError

from .. import hint, sharing
from ..experiment import DEFAULT, KVMSCHED, Boot, Case, Results, Scenario, Side, host_side
from ..mixes import Vm
from ..report import TIMES, WHOLE, Report
from ..rig import WARMUP_S, Metrics, Rig, finish
from ..scheduler import kvmsched
from ..stats import Series, geomean, pool

ROUNDS = 2
WIDE_VCPUS = 4
MOVE_EVERY_S = 0.5
WINDOW = f"--warmup {WARMUP_S} --seconds {4 * MOVE_EVERY_S}"
# The sides besides stock on both. KVMSCHED runs on both, with the hint on.
HOST_ALONE, NO_HINT = "host-alone", "no-hint"


def adapt(host: Host, spec: GuestSpec) -> GuestSpec:
    """The neighbour is a stock guest on every side."""
    return hint.with_hint_device(host, spec) if spec.name == "vm0" else spec


@contextmanager
def side(rig: Rig, name: str) -> Iterator[None]:
    guest = rig.guests[0]
    schedulers: list[AbstractContextManager[object]] = [
        host_side(rig, KVMSCHED if name == HOST_ALONE else name)]
    if name in (NO_HINT, KVMSCHED):
        schedulers += [kvmsched(guest, *["--disable", "hint"] * (name == NO_HINT), command="guest")]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            list(threads.map(stack.enter_context, schedulers))
        if name == KVMSCHED and not hint.show(guest)["live"]:
            raise LabError("the guest gets no hints")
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


def _evenly(busy: bool, pinned: bool, rig: Rig) -> Metrics:
    _pin(rig, pinned)
    rig.keep_busy([1] * busy)
    return _wakeups(rig)


def _as_reported(nr_vms: int, rig: Rig) -> Metrics:
    """The second VM is half idle, like the first."""
    case = functools.partial(sharing.measure, f"barrier block --threads {rig.cpus // 2}",
                             sharing.fixed([Vm(rig.cpus, 50)] * (nr_vms - 1)))
    return sharing.after_a_calm(case, rig) if nr_vms == 1 else case(rig)


def _prepare(rig: Rig) -> None:
    hint.load_drivers(rig.guests[0])


PINS = {"pinned": True, "unpinned": False}
HOSTS = {"quiet": False, "busy": True}
MIXED = {name: functools.partial(_beside_mover, pinned) for name, pinned in PINS.items()}
EVEN = {f"{host}-{name}": functools.partial(_evenly, busy, pinned)
        for host, busy in HOSTS.items() for name, pinned in PINS.items()}
CASES: dict[str, Case] = {**MIXED, **EVEN}
SIDES = [Side(DEFAULT, ROUNDS, list(CASES)), Side(HOST_ALONE, ROUNDS, list(MIXED)),
         Side(NO_HINT, ROUNDS, list(CASES)), Side(KVMSCHED, ROUNDS, list(CASES))]
# vCPUs and VMs, and the run time that was reported.
REPORTED = {(16, 1): "0.2x to 0.5x", (16, 2): "0.2x to 0.8x", (112, 1): "0.2x to 0.5x",
            (112, 2): "0.2x to 0.8x"}


def _run_time(results: Results, case: str, base: str) -> Series:
    """With the hint, over that of another side."""
    return results.ratio(case, "rate", base, KVMSCHED)


def judge(results: Results, report: Report) -> None:
    table = report.table("run time over stock", "the report's hint, on Linux 5.14", KVMSCHED,
                         HOST_ALONE)
    for (vcpus, nr_vms), reported in REPORTED.items():
        table.beside(f"PARSEC, {nr_vms} x {vcpus} vCPUs (ours: a STAND-IN)", reported, TIMES,
                     *(geomean(results.ratio(f"{nr_vms}x{vcpus}", "rate", DEFAULT, name))
                       for name in (KVMSCHED, HOST_ALONE)))
    for title, metric in (("rounds a second", "rate"), ("median wake-up delay, us", "p50_us"),
                          ("99th percentile of the wake-up delay, us", "p99_us")):
        table = report.table(title, *(side.name for side in SIDES), "ratio")
        for case in CASES:
            table.row(case, WHOLE,
                      *(geomean(results.series(side.name, case, metric)) for side in SIDES),
                      geomean(results.ratio(case, metric)), ratios=1)

    table = report.table("hint on over off", "run time", "99th percentile")
    for case in CASES:
        table.row(case, TIMES, geomean(_run_time(results, case, NO_HINT)),
                  geomean(results.ratio(case, "p99_us", base=NO_HINT)))
    for case, limit in ((case, 1 / 1.4 if case == "pinned" else 1.01) for case in CASES):
        report.target(f"{case}: run time with the hint over without", TIMES,
                      geomean(_run_time(results, case, NO_HINT)), at_most=limit)
    for host in HOSTS:
        report.target(f"{host} host, pinned and not, pooled: throughput over stock", TIMES,
                      geomean(pool(results.ratio(f"{host}-{name}", "rate") for name in PINS)),
                      at_least=0.98)


WIDE = [Boot({f"{nr_vms}x{vcpus}": functools.partial(_as_reported, nr_vms) for nr_vms in (1, 2)},
             vcpus, [vcpus], _prepare) for vcpus in (16, 112)]
SCENARIO = Scenario(
    "idle-hint", [Boot(CASES, 2, [WIDE_VCPUS, 2], _prepare), *WIDE], judge=judge, side=side,
    adapt=adapt, seconds=0.25, sides=[*SIDES, *(Side(name, ROUNDS, list(boot.cases))
                                                for name in (DEFAULT, HOST_ALONE, KVMSCHED)
                                                for boot in WIDE)])
