# SPDX-License-Identifier: GPL-2.0-only
"""Does the affinity backend match pinning by hand, beat it when load shifts, and do no harm?"""

import functools
import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from lab import LabError

from ..experiment import DEFAULT, KVMSCHED, Boot, Results, Scenario, Side
from ..peers import PINNINGS, over_best_pinning
from ..report import FINE_PERCENT, PERCENT, TIMES, WHOLE, Report
from ..rig import SKEW_S, Metrics, Rig, finish
from ..scheduler import kvmsched_affinity
from ..stats import geomean, mean, pool

ROUNDS = 3
GUESTS = 2
VCPUS, SAMPLE_S = 2, 1.5
WARMUP_S = 2.5  # The backend takes 2 s to act and to judge the result.
PHASE_S = 2

# Each guest's busy vCPUs, as masks. Either pinning is ideal in three of the phases.
BOTH_WIDE = (0b11, 0b11)
SHIFTS = [(0b01, 0b01), (0b01, 0b10), (0b11, 0b00)]

CROWD = "crowd"
CROWD_VMS = 100
CROWD_BUSY = 4
CROWD_WARMUP_S = 8
CROWD_WINDOWS = 4
CROWD_WINDOW_S = 8


@contextmanager
def _side(rig: Rig, name: str) -> Iterator[None]:
    """The shuffle comes first: the backend would take it for an operator's pins, and give way."""
    if name in PINNINGS:
        with PINNINGS[name](rig):
            rig.host.run(rig.shuffle_command(GUESTS))
            yield
        return
    rig.keep_busy(range(GUESTS))
    rig.host.run(rig.shuffle_command(GUESTS))
    with kvmsched_affinity(rig.host) if name == KVMSCHED else nullcontext():
        yield


def _watch(rig: Rig, seconds: float) -> Metrics:
    window = f"--warmup {WARMUP_S} --seconds {seconds}"
    cgroups = " ".join(guest.cgroup for guest in rig.guests)
    vms = " ".join(",".join(map(str, tids)) for tids in rig.tids)
    raw = finish(rig.host.start(f"cputime {window} {cgroups} & stacking {window} {vms} && wait $!"))
    own, neighbour = (raw[f"used.0.{n}"] / raw["seconds.0"] for n in range(GUESTS))
    return {"stacked": raw["stacked"], "cpus": own, "neighbour_cpus": neighbour,
            "all_cpus": own + neighbour}


def _window() -> str:
    return f"--warmup {WARMUP_S + SKEW_S:g} --seconds {SAMPLE_S} --linger 1"


def _steady(workload: str, neighbours: list[int], rig: Rig) -> Metrics:
    rig.keep_busy(neighbours)
    job = rig.guests[0].start(f"{workload.format(work=rig.work)} {_window()}")
    metrics = _watch(rig, SAMPLE_S) | finish(job)
    return metrics | {"rate_per_cpu": metrics["rate"] / metrics["cpus"]}


def _narrow_neighbour(rig: Rig) -> Metrics:
    """Parting the wide guest's vCPUs could only take from the narrow one, whose rate this is."""
    rig.keep_busy([0])
    job = rig.guests[1].start(f"phases --work {rig.work} --warmup {WARMUP_S + SKEW_S:g} "
                              f"--seconds {SAMPLE_S} 1")
    metrics = _watch(rig, SAMPLE_S) | finish(job)
    return metrics | {"rate_per_cpu": metrics["rate"] / metrics["neighbour_cpus"]}


def _shift(rig: Rig) -> Metrics:
    rig.keep_busy([])
    phases = [BOTH_WIDE, *rig.rng.sample(SHIFTS, len(SHIFTS))]
    jobs = [guest.start(f"phases --work {rig.work} --warmup {WARMUP_S + SKEW_S:g} "
                        f"--seconds {PHASE_S} " + " ".join(str(phase[n]) for phase in phases))
            for n, guest in enumerate(rig.guests)]
    metrics = _watch(rig, PHASE_S * len(phases))
    rate = sum(finish(job)["rate"] for job in jobs)
    return metrics | {"rate": rate, "rate_per_cpu": rate / metrics["all_cpus"]}


def _cost(rig: Rig) -> Metrics:
    """Real KVM VMs of which a few contend, so that the backend is at work throughout."""
    host, nr_small = rig.host, CROWD_VMS - GUESTS
    rig.keep_busy([])
    start = f"tinyvm --vcpus {VCPUS} {{}} >>/tmp/crowd &"
    vms = host.start_in(host.cgroup(CROWD), (
        f": >/tmp/crowd; for n in $(seq {nr_small - CROWD_BUSY}); do {start.format('')} done; "
        f"until (( $(grep -c ready /tmp/crowd) == {nr_small - CROWD_BUSY} )); do sleep 0.5; done; "
        f"for n in $(seq {CROWD_BUSY}); do {start.format(f'0-{VCPUS - 1}=busy-user')} done; wait"))
    host.run(f"until (( $(grep -c ready /tmp/crowd) + 0 == {nr_small} )); do sleep 0.5; done",
             timeout=300)
    with kvmsched_affinity(host) as daemon:
        # Like any real host, this one starts processes all the time.
        churn = host.start("while :; do sleep 1; done")
        raw = finish(host.start(f"cputime --warmup {CROWD_WARMUP_S} --seconds {CROWD_WINDOW_S} "
                                f"--windows {CROWD_WINDOWS} {daemon.pid}"))
        churn.signal(signal.SIGKILL)
        state = json.loads(host.run("kvmsched status --json").stdout)["daemon"]["affinity"]
        watched = host.run(f"ls -l /proc/{daemon.pid}/fd").stdout.count("/schedstat")
    vms.signal(signal.SIGKILL)
    vms.wait()
    host.run(f"while [[ $(<{host.cgroup(CROWD)}/cgroup.procs) ]]; do sleep 0.2; done")
    if watched < CROWD_VMS * VCPUS:
        raise LabError(f"kvmsched watched only {watched} vCPUs")
    return {"changes": state["changes"]} | {
        f"cost.{n}": raw[f"used.{n}.0"] / raw[f"seconds.{n}"] for n in range(CROWD_WINDOWS)}


STEADY = {f"{name}-2x": functools.partial(_steady, workload, [1]) for name, workload in (
    ("block", "barrier block --work {work}"), ("spin", "barrier spin --work {work}"),
    ("compute", "compute --work {work}"), ("shootdown", "shootdown tlb --work {work}"))}
# There is nothing to gain in these.
HARM: dict[str, Callable[[Rig], Metrics]] = {
    "block-1x": functools.partial(_steady, "barrier block --work {work}", []),
    "narrow-neighbour": _narrow_neighbour}
COMPARED = [*STEADY, "shift"]
CASES: dict[str, Callable[[Rig], Metrics]] = {
    **STEADY, "shift": _shift, **HARM, "cost": _cost}


def _tabulate(results: Results, report: Report) -> None:
    for title, metric in (("throughput", "rate"), ("the same per CPU-second", "rate_per_cpu"),
                          ("CPU time of both guests", "all_cpus"),
                          ("CPU time of the second guest", "neighbour_cpus")):
        table = report.table(f"{title}: kvmsched over", DEFAULT, *PINNINGS)
        for case in [*COMPARED, *HARM]:
            if (case, metric) != ("block-1x", "neighbour_cpus"):
                table.row(case, TIMES, *(geomean(results.ratio(case, metric, base=base))
                                         for base in (DEFAULT, *PINNINGS)))
    table = report.table("samples with siblings stacked", DEFAULT, KVMSCHED)
    for case in [*COMPARED, *HARM]:
        table.row(case, PERCENT, *(mean(results.series(side, case, "stacked"))
                                   for side in (DEFAULT, KVMSCHED)))


def judge(results: Results, report: Report) -> None:
    _tabulate(results, report)
    for case in STEADY:
        report.target(f"{case}: samples with siblings stacked", PERCENT,
                      mean(results.series(KVMSCHED, case, "stacked")), at_most=0.05)
    report.target("steady load, pooled: throughput over the best pinning's", TIMES,
                  geomean(pool(over_best_pinning(results, case) for case in STEADY)),
                  at_least=0.97)
    for title, metric in (("throughput", "rate"), ("CPU time of both guests", "all_cpus")):
        report.target(f"shift: {title} over the best pinning's", TIMES,
                      geomean(over_best_pinning(results, "shift", metric)), at_least=1)
    for title, cases in (("steady and shifting load", COMPARED), ("nothing to gain", list(HARM))):
        report.target(f"{title}, pooled: throughput over the default's", TIMES,
                      geomean(pool(results.ratio(case, "rate") for case in cases)), at_least=0.97)
    # A daemon that only watches would be cheap too.
    report.table(f"with {CROWD_VMS} VMs", KVMSCHED).row(
        "times that masks were narrowed", WHOLE, mean(results.series(CROWD, "cost", "changes")))
    windows = [cost for n in range(CROWD_WINDOWS)
               for cost in results.series(CROWD, "cost", f"cost.{n}").values()]
    report.target(f"the daemon's part of a CPU with {CROWD_VMS} VMs", FINE_PERCENT,
                  mean(dict(enumerate(windows))), at_most=0.005)


SCENARIO = Scenario(
    "affinity", [Boot(CASES, VCPUS, [VCPUS] * GUESTS, more_mib=512)], judge=judge, side=_side,
    restarts=True,
    sides=[*(Side(name, ROUNDS, COMPARED) for name in (DEFAULT, KVMSCHED, *PINNINGS)),
           *(Side(name, ROUNDS, list(HARM)) for name in (DEFAULT, KVMSCHED)),
           Side(CROWD, 1, ["cost"])])
