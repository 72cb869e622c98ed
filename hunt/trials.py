# SPDX-License-Identifier: GPL-2.0-only
"""Runs `kvmsched trial` on a fixed sample of hosts, and has their guests measure the truth.

Each host's raw figures go into a folder, from which hunt/truth.py judges them. A file that is
already there is kept, so a run that was cut short goes on where it stopped.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bench.scheduler import await_probes, kvmsched
from lab import Host, Job, boot
from lab.process import TinyVm

from .generator import draw_host
from .lab import CONFIG, PATIENCE_S, Deployment, deploy, kernel_set_to, machine_for
from .model import HostSpec, Tenant, Topology

MACHINE = Topology(4)
MOST_WAKEUPS_PER_S = 1200  # They decide what a host costs to emulate.
TRUTH_RUNS, TRUTH_WARMUP_S, TRUTH_S = 3, 0.5, 2.5  # On each side. Each run starts the VMs anew.
WITHOUT_FAVOURS = ("--disable", "io,ipi,boost")


@dataclass(frozen=True)
class Case:
    name: str
    spec: HostSpec
    options: tuple[str, ...] = ()  # Of kvmsched.


def vms_of(spec: HostSpec) -> list[Tenant]:
    return [tenant for tenant in spec.tenants if tenant.kind == "vm"]


def _steady(spec: HostSpec) -> HostSpec:
    """The host as its last change leaves it, with tenants that neither start nor end."""
    return replace(spec.after(*spec.changes), warmup_s=TRUTH_WARMUP_S, seconds=TRUTH_S,
                   tenants=tuple(replace(tenant, start_s=0, end_s=None)
                                 for tenant in spec.after(*spec.changes).tenants))


def _with_terms(spec: HostSpec, terms: Callable[[Tenant], dict[str, Any]]) -> HostSpec:
    plain: dict[str, Any] = {"reserve": 0, "limit": 0, "class_": "normal"}
    return replace(spec, tenants=tuple(
        replace(tenant, **plain | (terms(tenant) if tenant.kind == "vm" else {}))
        for tenant in spec.tenants))


def _limited(spec: HostSpec) -> Case:
    """Each VM is held to 60% of its part of the host."""
    return Case(f"limited-{spec.seed}", _with_terms(
        spec, lambda vm: {"limit": max(0.02, round(0.6 * vm.want / max(spec.load, 1), 2))}))


def _squeezed(spec: HostSpec) -> Case:
    """The busiest VM reserves as much as it can."""
    busiest = max(vms_of(spec), key=lambda vm: vm.want)
    return Case(f"squeezed-{spec.seed}", _with_terms(
        spec, lambda vm: {"reserve": min(vm.width, 3.5)} if vm is busiest else {}))


def _sluggish(spec: HostSpec) -> Case:
    """All VMs have long turns, and none is favoured as it wakes."""
    return Case(f"sluggish-{spec.seed}", _with_terms(spec, lambda vm: {"class_": "throughput"}),
                WITHOUT_FAVOURS)


def sample() -> list[Case]:
    """Twenty hosts: ten as they come, four with barriers, and six with harmful settings."""
    def take(count: int, suits: Callable[[HostSpec], bool]) -> list[HostSpec]:
        return list(itertools.islice(filter(suits, hosts), count))

    def has(does: str) -> Callable[[HostSpec], bool]:
        return lambda spec: any(each.does == does for vm in vms_of(spec) for each in vm.threads)

    drawn = (_steady(draw_host(seed, machine=MACHINE)) for seed in itertools.count(1))
    hosts = (spec for spec in drawn
             if spec.wakeups_per_s <= MOST_WAKEUPS_PER_S and len(vms_of(spec)) >= 3)
    plain = take(10, lambda spec: True) + take(2, has("spins")) + take(2, has("blocks"))
    full = take(6, lambda spec: 1 <= spec.load <= 1.6)
    spoilers = itertools.cycle((_limited, _squeezed, _sluggish))
    return ([Case(f"plain-{spec.seed}", spec) for spec in plain]
            + [spoil(spec) for spoil, spec in zip(spoilers, full)])


def _runs(host: Host, spec: HostSpec, daemon: Job | None) -> Iterator[dict[str, Any]]:
    for number in range(TRUTH_RUNS):
        with deploy(host, replace(spec, seed=spec.seed + number)) as tenants:
            yield {name: asdict(run) for name, run in tenants.run(daemon).items()}


def _measure_truth(host: Host, cases: Sequence[Case], folder: Path, side: str) -> None:
    """Loading kvmsched is dear, so hosts that can share a daemon do."""
    def manner(case: Case) -> tuple[str, int, tuple[str, ...]]:
        return case.spec.kernel.share_by, case.spec.kernel.halt_poll_us, case.options

    missing = [case for case in cases if not (folder / f"{case.name}.{side}.json").exists()]
    for _, group in itertools.groupby(sorted(missing, key=manner), manner):
        alike = list(group)
        with kernel_set_to(host, alike[0].spec.kernel), ExitStack() as stack:
            daemon = None
            if side == "kvmsched":
                host.write(CONFIG, "")
                daemon = stack.enter_context(kvmsched(host, "--config", CONFIG, *alike[0].options))
                await_probes(host)
            for case in alike:
                (folder / f"{case.name}.{side}.json").write_text(
                    json.dumps(list(_runs(host, case.spec, daemon))))


def trial_of(tenants: Deployment, options: Sequence[str]) -> dict[str, Any]:
    """All tenants run one program, so the report gets their names from their pids."""
    host = tenants.host
    host.write(CONFIG, tenants.config(tenants.spec))
    names = {int(host.read(f"/proc/{tids[0]}/status").split("Tgid:")[1].split()[0]): name
             for name, tids in tenants.tids.items()}
    tenants.play()
    report: dict[str, Any] = json.loads(host.run(
        " ".join(["kvmsched trial --json --config", CONFIG, *options]), timeout=PATIENCE_S).stdout)
    report["vms"] = [vm | {"name": names[vm["pid"]]} for vm in report["vms"] if vm["pid"] in names]
    return report


def run(cases: Sequence[Case], folder: Path, seconds: int, control: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    kind = "control" if control else "trial"
    options = [f"--duration {seconds}s"] + ["--control"] * control
    with boot(machine_for(MACHINE)) as host:
        for case in cases:
            if (path := folder / f"{case.name}.{kind}-{seconds}s.json").exists():
                continue
            with kernel_set_to(host, case.spec.kernel), deploy(host, case.spec) as tenants:
                path.write_text(json.dumps(trial_of(tenants, [*case.options, *options])))
        # kvmsched drops its probes with the last VM, and attaching them again is slow.
        TinyVm(host, host.cgroup("halted.vm"), "--vcpus 1")
        for side in () if control else ("default", "kvmsched"):
            _measure_truth(host, cases, folder, side)
