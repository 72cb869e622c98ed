# SPDX-License-Identifier: GPL-2.0-only
"""One of Debian's programs in the first guest, beside neighbours that compute or run it too."""

import functools
import signal
import time
from collections.abc import Callable, Sequence

from lab import Guest, Job, LabError

from .programs import PROGRAMS, Run
from .rig import PATIENCE_S, WARMUP_S, Metrics, Rig, output_of
from .sharing import with_shares

# Fixed beforehand. The stand-ins, and the programs that wait for the network, are not among them.
SYNCHRONISING = ("pbzip2", "dbench", "hackbench", "sysbench", "linpack")
CLIENTS = "clients"
MOSTLY_IDLE = ("redis",)
RETRIES = 20


def sized(rig: Rig, name: str, load: int, address: str = "") -> Run:
    """As much as the program would get done in one sample's time with its part of the CPUs."""
    least = PROGRAMS[name].least_amount
    amount = max(least, round(rig.calibration.get(name, 0) * rig.seconds / load))
    return Run(rig.cpus, rig.seconds, amount if least else rig.work, address)


def calibrate(rig: Rig, name: str, rate_of: Callable[[], float]) -> None:
    """The first run is short, and finds the caches cold. A resumed run keeps its sizes."""
    if not PROGRAMS[name].least_amount:
        return
    if name in rig.calibration:
        rate_of()
        return
    for _ in range(2):
        rig.calibration[name] = rate_of()


def _start(rig: Rig, guest: Guest, name: str, run: Run, forever: bool = False,
           alone: bool = True) -> Job:
    command = PROGRAMS[name].command(run)
    if forever:
        # A server may still be busy with the client that was last killed.
        command = (f"for ((n = 0; n < {RETRIES if run.address else 1}; n++)); do "
                   f"{{ {command}; }} >/dev/null && n=-1 || sleep 0.1; done")
    if not PROGRAMS[name].server:
        return guest.start(command)
    # A client stands for another machine. On the harness's CPU, a busy one would take a real CPU.
    if name in MOSTLY_IDLE and alone:
        return rig.host.start(command)
    return rig.host.start_in(CLIENTS, command)


def _sized_for(rig: Rig, guest: Guest, name: str, load: int) -> Run:
    """Also makes the input, so call it before anything is measured."""
    run = sized(rig, name, load, guest.address if PROGRAMS[name].server else "")
    if setup := PROGRAMS[name].setup:
        guest.run(setup(run), PATIENCE_S)
    return run


def prepare(names: Sequence[str], everywhere: bool, rig: Rig) -> None:
    """Starts servers, sizes the work, and has each program run once wherever it will."""
    def rate_of(name: str) -> float:
        run = _sized_for(rig, rig.guests[0], name, 1)
        return PROGRAMS[name].read(run, output_of(_start(rig, rig.guests[0], name, run)))["rate"]

    rig.host.cgroup(CLIENTS)
    guests = [*(rig.guests if everywhere else rig.guests[:1]), *rig.spares.values()]
    for program in (PROGRAMS[name] for name in names if PROGRAMS[name].server):
        for guest in guests:
            guest.start(f"exec {program.server} >/dev/null")
            guest.run(f"until grep -qs ':{program.port:04X} ' /proc/net/tcp*; do sleep 0.1; done")
    for name in names:
        calibrate(rig, name, functools.partial(rate_of, name))
        cold = guests[1:] if PROGRAMS[name].least_amount else guests
        for job in [_start(rig, guest, name, _sized_for(rig, guest, name, 4)._replace(seconds=0.2))
                    for guest in cold]:
            output_of(job)


def measure(name: str, load: int, like: bool, rig: Rig) -> Metrics:
    first, *others = rig.guests[:load]
    computing = [] if like else list(range(1, load))
    run = _sized_for(rig, first, name, load)
    runs = {guest: _sized_for(rig, guest, name, 1) for guest in others if like}
    rivals = [_start(rig, guest, name, theirs, forever=True, alone=False)
              for guest, theirs in runs.items()]
    # A guest that came from idling would begin with credit.
    rig.keep_busy(computing if name in MOSTLY_IDLE else [0, *computing])
    rig.host.run(rig.shuffle_command(load))
    time.sleep(WARMUP_S)

    job = _start(rig, first, name, run, alone=not rivals)
    rig.keep_busy(computing)
    used = rig.meter([guest.cgroup for guest in (first, *others)])
    output = output_of(job)
    metrics = with_shares(PROGRAMS[name].read(run, output), used(), rig.cpus)
    for rival in rivals:
        if rival.done():
            raise LabError(f"a neighbour's {name} has ended: {rival.wait().stderr}")
        rival.signal(signal.SIGKILL)
    for rival in rivals:
        rival.wait()
    return metrics


def cases(names: Sequence[str], loads: Sequence[int],
          like: bool = False) -> dict[str, Callable[[Rig], Metrics]]:
    return {f"{name}-{load}x": functools.partial(measure, name, load, like)
            for name in names for load in loads}
