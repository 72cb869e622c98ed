# SPDX-License-Identifier: GPL-2.0-only
"""One of Debian's programs in the first guest, beside neighbours that compute or run it too."""

import functools
import math
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence

from lab import Guest, Job, LabError

from .experiment import Case
from .mixes import Vm
from .programs import PROGRAMS, Run, versions
from .rig import PATIENCE_S, WARMUP_S, Metrics, Rig, output_of
from .servers import await_port
from .sharing import Neighbours, with_shares

# Fixed beforehand. The programs that wait for the network are not among them.
SYNCHRONISING = ("pbzip2", "dbench", "hackbench", "sysbench", "linpack", "magick")
SPINNING = ("linpack", "magick")  # Of those. The others block.
MOSTLY_IDLE = ("redis",)


def sized(rig: Rig, name: str, load: float, address: str = "") -> Run:
    """As much as the program would get done in one sample's time with its part of the CPUs."""
    least = PROGRAMS[name].least_amount
    amount = max(least, round(rig.calibration.get(name, 0) * rig.seconds / load))
    return Run(len(rig.tids[0]) if rig.tids else rig.cpus, rig.seconds, amount, address)


def calibrate(rig: Rig, name: str, rate_of: Callable[[], float]) -> None:
    """The first run finds the caches cold. A resumed run keeps its sizes."""
    rate_of()
    if PROGRAMS[name].least_amount and name not in rig.calibration:
        rig.calibration[name] = rate_of()


def _start(rig: Rig, guest: Guest, name: str, run: Run, forever: bool = False) -> Job:
    command = PROGRAMS[name].command(run)
    # A client stands for another machine, so it stays on the harness's CPU.
    return (rig.host if PROGRAMS[name].server else guest).start(
        f"while {{ {command}; }} >/dev/null; do :; done" if forever else command)


def _sized_for(rig: Rig, guest: Guest, name: str, load: float) -> Run:
    """Also makes the input, so call it before anything is measured."""
    run = sized(rig, name, load, guest.address if PROGRAMS[name].server else "")
    if setup := PROGRAMS[name].setup:
        guest.run(setup(run), PATIENCE_S)
    return run


def prepare(names: Sequence[str], everywhere: bool, rig: Rig) -> None:
    """Starts servers, sizes the work, and has each program run once wherever it will."""
    def rate_of(name: str) -> float:
        run = _sized_for(rig, rig.guests[0], name, math.inf)._replace(seconds=0.05)
        return PROGRAMS[name].read(run, output_of(_start(rig, rig.guests[0], name, run)))["rate"]

    rig.notes["programs"] = versions()
    guests = [*(rig.guests if everywhere else rig.guests[:1]), *rig.spares.values()]
    for program in (PROGRAMS[name] for name in names if PROGRAMS[name].server):
        for guest in guests:
            guest.start(f"exec {program.server} >/dev/null")
            await_port(guest, program.port)
    for name in names:
        calibrate(rig, name, functools.partial(rate_of, name))
        for guest in guests[1:]:
            output_of(_start(rig, guest, name,
                             _sized_for(rig, guest, name, 8)._replace(seconds=0.05)))


def measure(name: str, neighbours: Neighbours, rig: Rig, nr_guests: int = 1) -> Metrics:
    """All of the first `nr_guests` run the program."""
    first, *others = guests = rig.guests[:nr_guests]
    vms = [*(Vm(guest.spec.vcpus) for guest in guests), *neighbours(rig)]
    run = _sized_for(rig, first, name, max(1, sum(vm.demand for vm in vms) / rig.cpus))
    runs = {guest: _sized_for(rig, guest, name, 1) for guest in others}
    rig.populate(vms[nr_guests:])
    # A guest that came from idling would begin with credit.
    rig.keep_busy([] if name in MOSTLY_IDLE else range(nr_guests))
    rig.host.run(f"{rig.shuffle_command(nr_guests)} && sleep {WARMUP_S}")

    rivals = [_start(rig, guest, name, theirs, forever=True) for guest, theirs in runs.items()]
    job = _start(rig, first, name, run)
    rig.keep_busy([])
    used = rig.meter([*(guest.cgroup for guest in guests),
                      *(each.process.group for each in rig.neighbours)])
    output = output_of(job)
    metrics = with_shares(PROGRAMS[name].read(run, output), rig, vms, used())
    for rival in rivals:
        if rival.done():
            raise LabError(f"a neighbour's {name} has ended: {rival.wait().stderr}")
        rival.signal(signal.SIGKILL)
    for rival in rivals:
        rival.wait()
    return metrics


def cases(names: Iterable[str], on: Mapping[str, Neighbours]) -> dict[str, Case]:
    return {f"{name}-{host}": functools.partial(measure, name, neighbours)
            for name in names for host, neighbours in on.items()}
