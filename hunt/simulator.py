# SPDX-License-Identifier: GPL-2.0-only
"""Runs a host in build/simulate. docs/simulator.md describes what that prints."""

import json
import resource
import subprocess
from typing import Any, NamedTuple

from lab import LabError
from lab.image import BUILD

from . import hostfile
from .model import HostSpec
from .run import WINDOW_S, Run, TenantRun, ThreadRun, windows_in

PROGRAM = BUILD / "simulate"
TAIL_SAMPLES = 1000  # Fewer have no 99.9th percentile.
# A run that takes more CPU time than the sum of these is taken to loop for ever. They allow some
# thirty times what a sound run needs.
PATIENCE_S = 10
PATIENCE_PER_CPU_SECOND, PATIENCE_PER_WAKEUP = 0.1, 1e-4


class Simulation(NamedTuple):
    run: Run
    idle_beside_work: float = 0  # In CPUs.
    packing: float | None = None
    failure: str | None = None


def _thread(raw: dict[str, Any], windows: int) -> ThreadRun:
    ran, waited = ([us / 1e6 / WINDOW_S for us in raw[key][:windows]]
                   for key in ("run_us", "wait_us"))
    return ThreadRun(ran, waited, raw["longest_wait_us"] / 1000, raw["steps"],
                     raw["waits"]["p99.9_us"] / 1000 * (raw["waits"]["count"] >= TAIL_SAMPLES))


def _tenant(raw: dict[str, Any], windows: int) -> TenantRun:
    wakeups = raw["wakeups"]
    return TenantRun([_thread(each, windows) for each in raw["threads"]], wakeups["count"], {
        percent: wakeups[f"{key}_us"] / 1000
        for percent, key in ((50, "p50"), (99, "p99"), (99.9, "p99.9"), (100, "max"))})


def _patience_s(spec: HostSpec) -> int:
    return round(PATIENCE_S + spec.end_s * (PATIENCE_PER_CPU_SECOND * spec.machine.cpus
                                            + PATIENCE_PER_WAKEUP * spec.wakeups_per_s))


def _output_for(spec: HostSpec) -> str:
    try:
        program = subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, text=True)
    except FileNotFoundError:
        raise LabError(f"{PROGRAM} is missing: run 'make build/simulate'") from None
    with program:
        # The program forks only once it has read the host, so the run inherits this limit.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_CPU)
        resource.prlimit(program.pid, resource.RLIMIT_CPU, (_patience_s(spec), hard_limit))
        output, errors = program.communicate(hostfile.dumps(spec))
    if program.returncode:
        raise LabError(f"the simulator ended with status {program.returncode} on host {spec.seed}: "
                       f"{errors.strip()}")
    return output


def simulate(spec: HostSpec) -> Simulation:
    raw = json.loads(_output_for(spec))
    if raw["failure"]:
        return Simulation({}, failure=raw["failure"])
    return Simulation({each["name"]: _tenant(each, windows_in(spec.seconds))
                       for each in raw["tenants"]},
                      raw["idle_beside_work_us"] / 1e6 / spec.seconds, raw["packing"])
