# SPDX-License-Identifier: GPL-2.0-only
"""What is kept of a run: its set-up, its raw samples and its verdicts."""

import datetime
import json
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from .experiment import Results
from .report import Report
from .rig import SAMPLE_S, WARMUP_S, Rig
from .stats import verdict

SCHEMA = 1


def _commit() -> str:
    try:
        return subprocess.run(["git", "describe", "--always", "--dirty"], cwd=Path(__file__).parent,
                              capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def provenance() -> dict[str, Any]:
    return {
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "command": shlex.join(["python3", "-m", "bench", *sys.argv[1:]]),
        "commit": _commit(),
        "driver_cpus": os.cpu_count(),
        "load_before": os.getloadavg(),
    }


def manifest(rig: Rig) -> dict[str, Any]:
    topology = rig.host.run("lscpu --parse=CPU,CORE,SOCKET,NODE,CACHE").stdout.splitlines()
    return provenance() | {
        "emulated": rig.host.versions["machine"] != "real",
        "versions": rig.host.versions,
        "topology": [line for line in topology if not line.startswith("#") or "CPU," in line],
        "guest_cpus": rig.host.guest_cpus,
        "guests": len(rig.guests),
        "vcpus": max(map(len, rig.tids)),
        "work": rig.work,
        "warmup_s": WARMUP_S,
    }


def heading(name: str, about: dict[str, Any]) -> list[str]:
    where = "EMULATED host (QEMU without hardware virtualisation)" if about["emulated"] else (
        "real host")
    lines = [f"{name}: {where}, Linux {about['versions']['kernel']}",
             f"Guests of up to {about['vcpus']} vCPUs on {len(about['guest_cpus'])} CPUs; samples "
             f"of {SAMPLE_S:g} s or more; 95% intervals in brackets."]
    return lines + ["PARTIAL run: not the scenario's fixed plan."] * about["partial"]


def _finite(fields: dict[str, float]) -> dict[str, float | None]:
    """JSON has no infinity."""
    return {key: value if math.isfinite(value) else None for key, value in fields.items()}


def save(path: Path, name: str, about: dict[str, Any], results: Results, report: Report) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({
        "schema": SCHEMA,
        "scenario": name,
        "manifest": {**about, "load_after": os.getloadavg()},
        "targets": [{"claim": claim, "bound": _finite(bound._asdict()),
                     "estimate": _finite(estimate._asdict()), "verdict": verdict(estimate, bound)}
                    for claim, estimate, bound, _ in report.targets],
        "samples": [sample._asdict() for sample in results.samples],
    }, indent=1) + "\n")


def publish(stem: Path, name: str, about: dict[str, Any], results: Results, report: Report,
            lines: list[str]) -> None:
    """Saves a finished run, and prints its report under those lines."""
    save(stem.with_suffix(".json"), name, about, results, report)
    text = report.text(lines)
    stem.with_suffix(".txt").write_text(text)
    print(f"\n{text}", flush=True)
    print(f"Samples and set-up: {stem}.json", file=sys.stderr)
