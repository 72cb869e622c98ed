# SPDX-License-Identifier: GPL-2.0-only
"""A workload in the first guest beside neighbours: the cases, and the figures drawn from them.

A case is called WORKLOAD-HOST. The host "1x" has no neighbours.
"""

import functools
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence

from . import mixes
from .experiment import DEFAULT, KVMSCHED, Case, Results
from .ideal import Claim, max_min_shares
from .mixes import Mix, Vm
from .report import PERCENT, PLAIN, TIMES, Report
from .rig import Metrics, Rig, finish
from .scheduler import await_rest, is_enabled
from .stats import Series, geomean, mean, quotient

Neighbours = Callable[[Rig], Mix]

ALONE = "1x"
WORKLOADS = {"spin": "barrier spin", "block": "barrier block", "pause": "barrier pause",
             "shootdown": "shootdown tlb", "mutex": "mutex", "ring": "ring", "compute": "compute",
             "bursts": "bursts"}


def fixed(mix: Mix) -> Neighbours:
    return lambda rig: mix


def at_load(load: int, idle_part: float = 0, name: object = "") -> Neighbours:
    """A mix from the run's seed. With the first guest, it wants `load` times the host's CPUs."""
    def draw(rig: Rig) -> Mix:
        own = len(rig.tids[0]) if rig.tids else rig.cpus
        return mixes.drawn((rig.seed, load, name), load * rig.cpus - own, rig.cpus // 2, idle_part)

    return draw


def as_wide(load: int) -> Neighbours:
    """Each as wide as the host."""
    return lambda rig: [Vm(rig.cpus)] * (load - 1)


def hosts(loads: Iterable[int],
          kind: Callable[[int], Neighbours] = at_load) -> dict[str, Neighbours]:
    return {f"{load}x": kind(load) if load > 1 else fixed([]) for load in loads}


def with_shares(metrics: Metrics, rig: Rig, vms: Sequence[Vm], used: Sequence[float],
                service_cpus: float = 0) -> Metrics:
    """Takes the workload's VM and then its neighbours, and the CPUs that each used. A service of
    the host that stays within its share is owed what it used."""
    def shares(own: float) -> list[float]:
        return max_min_shares(rig.cpus - service_cpus, [
            Claim(vm.vcpus if rig.weighs_vcpus else 1, demand)
            for vm, demand in zip(vms, [own, *demands])])

    demands = [vm.demand for vm in vms[1:]]
    metrics = metrics | {"cpus": used[0], "rate_per_cpu": metrics["rate"] / used[0],
                         "share": shares(vms[0].vcpus)[0]}
    if demands:
        # What the workload leaves unused is owed to the neighbours too.
        owed = shares(used[0])
        metrics["neighbour"] = min(got / share for got, share in zip(used[1:], owed[1:]))
        metrics["others.cpus"] = sum(used[1:])
    return metrics


def window_options(rig: Rig) -> str:
    """The program goes on after its window, until it is told to end."""
    return f"--warmup {rig.lead_s:g} --seconds {rig.seconds} --linger 1e6"


def command(workload: str, rig: Rig) -> str:
    return f"{WORKLOADS.get(workload, workload)} --work {rig.work} {window_options(rig)}"


def measure(workload: str, neighbours: Neighbours, rig: Rig, nr_guests: int = 1,
            stacking: bool = False, service: str = "") -> Metrics:
    """All of the first `nr_guests` run the workload. `service` is a cgroup of the host's tasks."""
    mix, guests = neighbours(rig), rig.guests[:nr_guests]
    rig.keep_busy([])
    rig.populate(mix)
    jobs = [guest.start(command(workload, rig)) for guest in guests]
    (window,), metrics = rig.watch(nr_guests, rig.seconds, stacking=stacking, service=service)
    for job in jobs:
        job.signal(signal.SIGTERM)
    metrics |= [finish(job) for job in jobs][0] | window.of_host(rig.cpus)
    if service:
        metrics["service.cpus"] = window.service
    return with_shares(metrics, rig, [*(Vm(guest.spec.vcpus) for guest in guests), *mix],
                       window.guests + window.neighbours, window.service)


def after_a_calm(alone: Case, rig: Rig) -> Metrics:
    """A host that has only one guest is not full a moment earlier, as it is between two cases."""
    rig.populate([])
    if is_enabled(rig.host):
        await_rest(rig.host)
    return alone(rig)


def calmed(all_cases: Mapping[str, Case]) -> dict[str, Case]:
    return {**all_cases, **{name: functools.partial(after_a_calm, case)
                            for name, case in all_cases.items() if name.endswith(ALONE)}}


def cases(workloads: Iterable[str], on: Mapping[str, Neighbours], stacking: bool = False,
          prefix: str = "") -> dict[str, Case]:
    return {f"{prefix}{workload}-{host}":
            functools.partial(measure, workload, neighbours, stacking=stacking)
            for workload in workloads for host, neighbours in on.items()}


def alone_of(case: str) -> str:
    return f"{case.partition('-')[0]}-{ALONE}"


def limits(results: Results, side: str, case: str) -> Series:
    """A guest's limit is its throughput alone under the default scheduler, times the part of the
    CPU time that it then used which its fair share covers."""
    rate, cpus = (mean(results.series(DEFAULT, alone_of(case), metric)).value
                  for metric in ("rate", "cpus"))
    return {key: rate * min(1, share / cpus)
            for key, share in results.series(side, case, "share").items()}


def of_limit(results: Results, side: str, case: str) -> Series:
    return quotient(results.series(side, case, "rate"), limits(results, side, case))


def over_default(results: Results, case: str, side: str = KVMSCHED, base: str = DEFAULT) -> Series:
    """Where the default gives a guest more than its share, its figure is scaled down to that."""
    cpus, shares = (results.series(base, case, metric) for metric in ("cpus", "share"))
    return {key: ratio * max(1, cpus[key] / shares[key])
            for key, ratio in results.ratio(case, "rate", side, base).items()}


def tabulate(results: Results, report: Report, names: Iterable[str]) -> None:
    """Each side's part of the limit, beside the CPUs that the guest got for it."""
    names, sides = list(names), (DEFAULT, KVMSCHED)
    table = report.table("part of the limit", *sides, "ratio")
    for case in names:
        table.row(case, PLAIN, *(mean(of_limit(results, side, case)) for side in sides),
                  geomean(results.ratio(case, "rate")), ratios=1)
    table = report.table("throughput", *(title for side in sides for title in (
        side, "its CPUs", "fair share", "worst neighbour, of its share")))
    for case in names:
        table.figures(case, *(mean(results.series(side, case, metric)) for side in sides
                              for metric in ("rate", "cpus", "share", "neighbour")))


def judge_neighbours(results: Results, report: Report, names: Iterable[str]) -> None:
    for case in names:
        report.target(f"{case}: worst neighbour's part of its fair share", PERCENT,
                      mean(results.series(KVMSCHED, case, "neighbour")), at_least=0.97)


def judge_moves(results: Results, report: Report, names: Iterable[str]) -> None:
    """Only the emulator counts this loss, and only where moves have a price."""
    table = report.table("lost to moves, of the host", DEFAULT, KVMSCHED)
    for case in names:
        theirs, ours = (results.series(side, case, "moves") for side in (DEFAULT, KVMSCHED))
        if not any(ours.values()):
            continue
        table.row(case, PERCENT, mean(theirs), mean(ours))
        report.target(f"{case}: lost to moves, beyond the default's", PERCENT,
                      mean({key: ours[key] - theirs[key] for key in ours.keys() & theirs.keys()}),
                      at_most=0.01)


def judge_no_loss(results: Results, report: Report, names: Iterable[str], at_least: float) -> None:
    for case in names:
        report.target(f"{case}: throughput over the default's", TIMES,
                      geomean(over_default(results, case)), at_least=at_least)


def judge_programs(results: Results, report: Report, names: Iterable[str]) -> None:
    """A program that reaches its limit has lost nothing, even if the default takes it further."""
    for case in names:
        gain, part = geomean(over_default(results, case)), mean(of_limit(results, KVMSCHED, case))
        report.bar(case, gain)
        if gain.value < 0.98 and part.value >= 1:
            report.target(f"{case}: behind the default, its part of the limit", PLAIN, part,
                          at_least=1)
        else:
            judge_no_loss(results, report, [case], 0.98)


def tabulate_without(results: Results, report: Report, sides: Mapping[str, Sequence[str]]) -> None:
    table = report.table("throughput with a mechanism off", f"over {DEFAULT}", f"over {KVMSCHED}")
    for side, names in sides.items():
        for case in names:
            table.row(f"{side}: {case}", TIMES, *(geomean(results.ratio(case, "rate", side, base))
                                                  for base in (DEFAULT, KVMSCHED)))
