# SPDX-License-Identifier: GPL-2.0-only
"""Shows what halving and doubling a constant of the core does in the simulator.

docs/tuning.md has the method and the results.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

from lab.image import BUILD

from . import promises, simulator
from .generator import draw_host, draw_neighbours, groups_for
from .model import HostSpec, Kernel, Tenant, Threads, Topology

HEADER = BUILD.parent / "src/sched/tuning.h"
FOLDER = BUILD / "tune"
MOST_CPUS = 12
GANG_HOSTS = 3  # Of each shape.
BARRIER_US = (450, 550)
BUSY_HOSTS = ((Topology(16), 8), (Topology(32, 2, 4), 8), (Topology(32, 1, 2, 2), 24))
LIGHT_LOAD = 0.6


class Score(NamedTuple):
    broken: int  # Of the random hosts.
    beside_busy: float  # These two are the geometric mean of a gang's steps.
    among_light: float
    longest_wait_ms: float  # Beside busy VMs.


def _vm(name: str, threads: Threads) -> Tenant:
    return Tenant(name, "vm", f"machine/{name}", (threads,))


def _with_gangs(neighbours: HostSpec, width: int) -> Iterator[HostSpec]:
    for gang in Threads(width, "spins", BARRIER_US), Threads(width, "blocks", BARRIER_US):
        vms = (_vm("gang", gang), *neighbours.tenants)
        yield replace(neighbours, groups=groups_for(vms), tenants=vms, warmup_s=0.5, seconds=1)


def _beside_busy() -> Iterator[HostSpec]:
    for machine, width in BUSY_HOSTS:
        for seed in range(GANG_HOSTS):
            rng, vms = Random(seed), list[Tenant]()
            while width + sum(vm.width for vm in vms) < (2 + seed) * machine.cpus:
                vms.append(_vm(f"vm{len(vms)}", Threads(rng.randint(1, 8), "computes")))
            yield from _with_gangs(HostSpec(machine, groups_for(vms), tuple(vms),
                                            Kernel("vcpu", 0), seed=seed), width)


def _among_light() -> Iterator[HostSpec]:
    for seed in range(GANG_HOSTS):
        yield from _with_gangs(draw_neighbours(seed, Topology(16), 4, LIGHT_LOAD, Kernel("vm", 0)),
                               8)


def _gang_figures(spec: HostSpec) -> tuple[int, float]:
    run = simulator.simulate(spec).run
    return run["gang"].threads[0].steps, max(tenant.longest_wait_ms for tenant in run.values())


def _is_broken(seed: int) -> bool:
    return bool(promises.broken_on(draw_host(seed, MOST_CPUS)))


def _use(program: Path) -> None:
    simulator.PROGRAM = program


def _score(header: str, nr_hosts: int) -> Score:
    (FOLDER / "sched").mkdir(parents=True, exist_ok=True)
    (FOLDER / "sched/tuning.h").write_text(header)
    subprocess.run(["make", "-s", "-C", BUILD.parent, "build/tune/simulate"], check=True,
                   stdout=subprocess.DEVNULL)
    with ProcessPoolExecutor(initializer=_use, initargs=(FOLDER / "simulate",)) as pool:
        busy, light = (list(pool.map(_gang_figures, hosts))
                       for hosts in (_beside_busy(), _among_light()))
        return Score(sum(pool.map(_is_broken, range(nr_hosts), chunksize=4)),
                     geometric_mean(steps for steps, _ in busy),
                     geometric_mean(steps for steps, _ in light),
                     max(wait for _, wait in busy))


def _print(name: str, score: Score, base: Score) -> None:
    print(f"| {name} | {score.broken} | {score.beside_busy / base.beside_busy:.2f}x "
          f"| {score.among_light / base.among_light:.2f}x | {score.longest_wait_ms:.0f} ms |",
          flush=True)


def main() -> None:
    header = HEADER.read_text()
    parser = argparse.ArgumentParser(prog="python3 -m hunt.tune", description=__doc__)
    parser.add_argument("names", nargs="+", metavar="CONSTANT",
                        choices=re.findall(r"^#define (\w+) ", header, re.MULTILINE))
    parser.add_argument("--hosts", type=int, default=400, help="random ones, for each value")
    args = parser.parse_args()
    base = _score(header, args.hosts)
    _print("As it is", base, base)
    for name in args.names:
        for word, change in ("halved", "/ 2"), ("doubled", "* 2"):
            changed = re.sub(rf"^#define {name} ([^/\n]*(?:/ \d+\))?).*",
                             rf"#define {name} ((\1) {change})", header, flags=re.MULTILINE)
            _print(f"`{name}` {word}", _score(changed, args.hosts), base)


if __name__ == "__main__":
    main()
