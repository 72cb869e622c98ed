# SPDX-License-Identifier: GPL-2.0-only
"""What it costs to record 200 VMs, and to look back. It runs on this machine, not in the lab."""

import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from lab.image import BUILD

from . import crowd, manifest, record
from .experiment import Results, Sample
from .report import MIB, Report
from .rig import Metrics
from .stats import mean

NAME = "history"
NR_VMS = 200
INTERVAL_S, INTERVALS = 15, 3
WEEK_ROWS = 3 * 240 + 21 * 60 + 6 * 144
WEEK_S = 7 * 86400
QUESTIONS = ("top --once --at 3d", "doctor --at 3d", "capacity --at 3d", "history --from 7d",
             "history --from 7d --vm vm7", "history --from 7d --json", "history --compare 84h")
SIDES = ("processes", "files")


def _cpu_s(pid: int) -> float:
    return sum(int(task.read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _fill_a_week(file: Path) -> None:
    with closing(sqlite3.connect(file)) as history, history:
        for back in range(1, WEEK_ROWS):
            history.execute("INSERT INTO moments SELECT -?1, at - 210 * ?1, seconds, -210 * ?1, "
                            "waiting, grain FROM moments WHERE id = 2", [back])
            history.execute("INSERT INTO snapshots SELECT -?1, text_size, zlib FROM snapshots "
                            "WHERE id = 2", [back])
        history.executemany(
            "INSERT INTO digests SELECT -?1, at - ?2 * ?1, seconds, -?2 * ?1, grain, cpus, demand, "
            "scheduler, entries FROM digests WHERE id = 2",
            ((back, INTERVAL_S) for back in range(1, WEEK_S // INTERVAL_S)))


def _measure(root: Path, file: Path) -> Metrics:
    command = [str(BUILD / "kvmsched"), "--history", str(file)]
    with subprocess.Popen([command[0], "record", *command[1:], "--root", str(root),
                           "--state-dir", "/nonexistent"]) as recorder:
        try:
            time.sleep(INTERVAL_S / 2)
            began = _cpu_s(recorder.pid)
            time.sleep(INTERVALS * INTERVAL_S)
            metrics = {"cpu": (_cpu_s(recorder.pid) - began) / (INTERVALS * INTERVAL_S)}
        finally:
            recorder.terminate()
    _fill_a_week(file)
    for question in QUESTIONS:
        began = time.monotonic()
        done = subprocess.run([command[0], *question.split(), *command[1:]],
                              stdout=subprocess.DEVNULL)
        if done.returncode != 3:
            done.check_returncode()
        metrics["look_s"] = max(metrics.get("look_s", 0), time.monotonic() - began)
    return metrics | {"mib": file.stat().st_size / 2 ** 20}


def run(output: Path) -> str:
    results, report = Results(), Report(exact=True)
    about = manifest.provenance() | {"kernel": os.uname().release}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with crowd.standins(BUILD / "lab/bin/standin", NR_VMS, scratch):
            results.samples.append(Sample(0, SIDES[0], NAME, 0, _measure(Path("/"), scratch / "a")))
        crowd.write_tree(scratch, [f"vm{n}" for n in range(NR_VMS)])
        results.samples.append(Sample(0, SIDES[1], NAME, 0, _measure(scratch, scratch / "b")))
    for side in SIDES:
        for label, metric, style, most in (("of a CPU, to record", "cpu", "{:.2%}", 0.01),
                                           ("the slowest look back", "look_s", "{:.2f} s", 1),
                                           ("a week", "mib", MIB, 512)):
            report.target(f"{side}: {label}", style, mean(results.series(side, NAME, metric)),
                          at_most=most)
    return record.publish(output / NAME, NAME, about, results, report, [
        f"{NAME}: this machine, Linux {about['kernel']}",
        f"STAND-INS for {NR_VMS} idle VMs of {crowd.VCPUS} vCPUs, as in the scenario observe."])
