# SPDX-License-Identifier: GPL-2.0-only
"""What must hold after any fault. Nothing here depends on the machine's speed."""

import re
from collections import defaultdict
from collections.abc import Mapping

from bench.rig import parse_metrics
from lab import LabTimeout
from lab.process import TinyVm
from lab.wait import until

from .qemu import Qemu
from .site import QUOTA_CPUS, WEIGHTS, Site

KERNEL_TROUBLE = re.compile(r"WARNING:|BUG:|Oops|lockup|rcu.*stall|\(runtime error\)|task stall|"
                            r"blocked for more than")
WEIGHT_TOLERANCE = 0.15
QUOTA_RANGE = (0.7, 1.1)
LONGEST_SAMPLE_S = 30


class Violation(Exception):
    """kvmsched has broken a promise."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


def scheduler(site: Site) -> None:
    """It was not ejected, was reloaded only on purpose, and is attached to KVM."""
    daemon = site.daemon

    def attached() -> bool:
        status = daemon.status()
        require(not status["ejections"], f"the scheduler was ejected: {status['last_exit']}")
        require(daemon.enabled() and daemon.times_loaded() == daemon.loads,
                f"the scheduler was unloaded: {status['last_exit']}")
        return any(probe["live"] for probe in status["probes"])

    until(attached, "the probes to attach", site.patience_s)


def progress_of(site: Site, guests: Mapping[str, TinyVm | Qemu]) -> None:
    """Each vCPU gets work done, by the guest's own count."""
    before = {name: guest.progress() for name, guest in guests.items()}

    def all_moved() -> bool:
        for name, counts in list(before.items()):
            if counts and all(now != then for now, then in zip(guests[name].progress(), counts)):
                del before[name]
        return not before

    try:
        until(all_moved, "progress", site.patience_s)
    except LabTimeout as error:
        raise Violation(f"a vCPU of {', '.join(before)} has stalled") from error


def progress(site: Site) -> None:
    progress_of(site, site.guests())


def limits(site: Site) -> None:
    """Noise averages out and a broken limit does not, so a doubtful sample is made longer."""
    pids = " ".join(str(site.tiny[name].pid) for name in ("light", "heavy", "capped"))
    owed = WEIGHTS["heavy"] / WEIGHTS["light"]
    total: dict[str, float] = defaultdict(float)
    warmup_s, seconds = 0.5, 1.0
    while True:
        sample = site.host.run(f"cputime --warmup {warmup_s} --seconds {seconds} {pids}",
                               seconds + site.patience_s).stdout
        for key, value in parse_metrics(sample).items():
            total[key] += value
        light, heavy, capped = (total[f"used.0.{n}"] / total["seconds.0"] for n in range(3))
        broken = []
        if not abs(heavy - owed * light) < WEIGHT_TOLERANCE * owed * light:
            broken.append(f"weights of 1 to {owed:g} gave {light:.3f} and {heavy:.3f} CPUs")
        if not QUOTA_RANGE[0] < capped / QUOTA_CPUS < QUOTA_RANGE[1]:
            broken.append(f"a quota of {QUOTA_CPUS} CPUs gave {capped:.3f}")
        if not broken:
            return
        require(total["seconds.0"] < LONGEST_SAMPLE_S, "; ".join(broken))
        warmup_s, seconds = 0, total["seconds.0"]


def census(site: Site) -> dict[str, float]:
    return parse_metrics(site.host.run("bpf-census", site.patience_s).stdout)


def bookkeeping(site: Site) -> None:
    """The scheduler knows every VM and vCPU, and none that has gone."""
    vcpus = [*(vm.tids for vm in site.tiny.values()),
             *(qemu.guest.vcpu_tids() for qemu in site.qemus)]
    actual = len(vcpus), sum(map(len, vcpus))

    def known() -> tuple[float, float]:
        counts = census(site)
        return counts["entries.vms"], counts["entries.vcpus"]

    try:
        until(lambda: known() == actual, "the maps to settle", site.patience_s)
    except LabTimeout as error:
        raise Violation(f"VMs and vCPUs: {known()} in the maps, but {actual} exist") from error


def kernel_log(site: Site) -> None:
    """Takes what is new in the host's log."""
    log = site.host.run("dmesg -c", site.patience_s).stdout
    trouble = next(filter(KERNEL_TROUBLE.search, log.splitlines()), None)
    require(not trouble, f"the kernel logged: {trouble}\n{log}")


ALL = (scheduler, progress, limits, bookkeeping, kernel_log)
