# SPDX-License-Identifier: GPL-2.0-only
"""What one refresh of `top` costs on a large host. It runs on this machine, not in the lab."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lab import LabError
from lab.image import BUILD

from . import crowd, manifest, record
from .experiment import Results, Sample
from .report import MIB, TIMES, Report
from .rig import Metrics
from .stats import always, geomean, mean, quotient

NAME = "observe"
ROUNDS = 5
SIZES = (100, 1000)
REFRESHES = 16
MAX_DESCRIPTORS = 16
MS = "{:.1f} ms"
# For each: whether its VMs are processes rather than files, and the options of `top`.
SIDES: dict[str, tuple[bool, list[str]]] = {
    "processes": (True, []), "processes, JSON": (True, ["--json"]), "files": (False, [])}


def _cost(pid: int) -> tuple[float, float]:
    """Milliseconds of CPU so far, and the most memory. rusage would count our own from the fork."""
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6, int(peak) / 1024


def _measure(root: Path, nr_vms: int, options: list[str]) -> Metrics:
    costs = []
    with subprocess.Popen(
            ["prlimit", f"--nofile={MAX_DESCRIPTORS}", str(BUILD / "kvmsched"), "top", "--root",
             str(root), "--state-dir", "/nonexistent", "--interval", "100ms", "--count", "1000000",
             *options], stdout=subprocess.PIPE, text=True) as top:
        assert top.stdout
        try:
            for line in top.stdout:
                if heading := re.match(r"VMs: (\d+)|\{", line):
                    costs.append(_cost(top.pid))
                    if int(heading[1] or line.count('"vmm"')) < nr_vms:
                        raise LabError(f"top did not find all {nr_vms} VMs")
                if len(costs) > REFRESHES:
                    return {"cpu_ms": (costs[-1][0] - costs[0][0]) / REFRESHES,
                            "first_ms": costs[0][0], "mib": costs[-1][1]}
        finally:
            top.kill()
    raise LabError(f"top ended early, with at most {MAX_DESCRIPTORS} descriptors")


def _take_samples(scratch: Path) -> Iterator[Sample]:
    began = time.monotonic()
    for size in SIZES:
        crowd.write_tree(scratch / str(size), [f"vm{n}" for n in range(size)])
    for number in range(ROUNDS):
        print(f"{NAME}: round {number + 1}/{ROUNDS}", file=sys.stderr, flush=True)
        for size in SIZES:
            with crowd.standins(BUILD / "lab/bin/standin", size, scratch):
                for side, (real, options) in SIDES.items():
                    metrics = _measure(Path("/") if real else scratch / str(size), size, options)
                    yield Sample(number, side, str(size), time.monotonic() - began, metrics)


def judge(results: Results, report: Report) -> None:
    small, large = map(str, SIZES)
    table = report.table("VMs", f"{small} VMs", f"{large} VMs")
    for side in SIDES:
        for label, metric, style in (("refresh", "cpu_ms", MS), ("first screen", "first_ms", MS),
                                     ("peak memory", "mib", MIB)):
            table.row(f"{side}: {label}", style,
                      *(mean(results.series(side, size, metric)) for size in (small, large)))
        cpu = results.series(side, large, "cpu_ms")
        report.target(f"{side}: CPU for a refresh of {large} VMs", MS, mean(cpu), at_most=200)
        report.target(f"{side}: peak memory", MIB, always(results.series(side, large, "mib")),
                      at_most=32)
        # Ten times the VMs, and a fifth more for the caches that they outgrow.
        report.target(f"{side}: CPU for {large} VMs over {small}", TIMES,
                      geomean(quotient(cpu, results.series(side, small, "cpu_ms"))), at_most=12)


def run(output: Path) -> str:
    results, report = Results(), Report(exact=False)
    about = manifest.provenance() | {"kernel": os.uname().release, "refreshes": REFRESHES}
    with tempfile.TemporaryDirectory() as scratch:
        results.samples.extend(_take_samples(Path(scratch)))
    judge(results, report)
    return record.publish(output / NAME, NAME, about, results, report, [
        f"{NAME}: this machine, Linux {about['kernel']}",
        f"STAND-INS for VMs of {crowd.VCPUS} vCPUs: idle processes, or files laid out as "
        "libvirt's.",
        f"Every run had at most {MAX_DESCRIPTORS} descriptors; 95% intervals in brackets."])
