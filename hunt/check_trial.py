# SPDX-License-Identifier: GPL-2.0-only
"""Checks the verdicts of `kvmsched trial` against the guests' own throughput and latency."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from lab import LabError

from . import trials, truth
from .run import Run, TenantRun, ThreadRun
from .trials import Case
from .truth import BETTER, NEITHER, WORSE

BUILD = Path(__file__).resolve().parent.parent / "build"


def are_opposite(one: str, other: str) -> bool:
    return {one, other} == {BETTER, WORSE}


def load_runs(path: Path) -> list[Run]:
    return [{name: TenantRun([ThreadRun(**thread) for thread in raw["threads"]], raw["wakeups"],
                             {float(percent): ms for percent, ms in raw["wakeup_ms"].items()})
             for name, raw in run.items()} for run in json.loads(path.read_text())]


def rejudge(path: Path) -> Any:
    """The stored verdicts are those of the tree that ran the trial, which may have changed."""
    return json.loads(subprocess.run([BUILD / "rejudge"], input=path.read_bytes(),
                                     stdout=subprocess.PIPE, check=True).stdout)


def _check_trials(case: Case, folder: Path, tally: Counter[str]) -> list[str]:
    default, ours = (load_runs(folder / f"{case.name}.{side}.json")
                     for side in ("default", "kvmsched"))
    real = truth.of_host(case.spec, default, ours)
    vms = {vm.name: truth.of_vm(case.spec, vm, default, ours) for vm in trials.vms_of(case.spec)}
    faults, verdicts = [], set()
    for path in sorted(folder.glob(f"{case.name}.trial-*.json")):
        report = rejudge(path)
        verdicts.add(report["verdict"])
        print(f"{path.stem:26} truth: {real:20} trial: {report['verdict']}")
        tally[f"hosts: truth {real}, trial {report['verdict']}"] += 1
        if are_opposite(real, report["verdict"]):
            faults.append(f"{path.stem} is {real}, and was called {report['verdict']}")
        for vm in report["vms"]:
            tally[f"VMs: truth {vms[vm['name']]}, trial {vm['verdict']}"] += 1
            if are_opposite(vms[vm["name"]], vm["verdict"]):
                faults.append(f"{vm['name']} of {path.stem} is {vms[vm['name']]}, "
                              f"and was called {vm['verdict']}")
    if verdicts >= {BETTER, WORSE}:
        faults.append(f"{case.name} has opposite verdicts at two durations")
    return faults


def _check_controls(case: Case, folder: Path, tally: Counter[str]) -> list[str]:
    faults = []
    for path in sorted(folder.glob(f"{case.name}.control-*.json")):
        report = rejudge(path)
        tally[f"controls: {report['verdict']}"] += 1
        faults += [f"{each.get('name', 'the host')} of {path.stem} was called {each['verdict']}"
                   for each in (report, *report["vms"]) if each["verdict"] != NEITHER]
    return faults


def check(cases: list[Case], folder: Path) -> list[str]:
    """Prints what the folder has on these hosts, and returns the faults."""
    tally: Counter[str] = Counter()
    faults = []
    for case in cases:
        if any(folder.glob(f"{case.name}.trial-*.json")):
            faults += _check_trials(case, folder, tally)
        faults += _check_controls(case, folder, tally)
    for what, count in sorted(tally.items()):
        print(f"{count:4} {what}")
    return faults if tally else [f"{folder} has no trial of these hosts"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m hunt.check_trial", description=__doc__)
    parser.add_argument("--folder", type=Path, default=BUILD / "check-trial",
                        help="where the raw figures are kept")
    parser.add_argument("--hosts", default="*", metavar="GLOB", help="a part of the sample")
    parser.add_argument("--seconds", type=int, default=60, help="of each trial")
    parser.add_argument("--control", action="store_true", help="run the default on both sides")
    parser.add_argument("--no-lab", action="store_true", help="only judge the stored figures")
    args = parser.parse_args()
    cases = [case for case in trials.sample() if fnmatch(case.name, args.hosts)]
    if not cases:
        parser.error(f"no host of the sample matches {args.hosts!r}")
    try:
        if not args.no_lab:
            trials.run(cases, args.folder, args.seconds, args.control)
        faults = check(cases, args.folder)
    except (LabError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for fault in faults:
        print(f"wrong: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
