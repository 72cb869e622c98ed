# SPDX-License-Identifier: GPL-2.0-only
"""Switches and moves that the scheduler spares itself."""

import re

import pytest
from support import absences

from bench.rig import parse_metrics

pytestmark = pytest.mark.usefixtures("scheduler")

TURN_S = 0.004


def test_a_task_alone_is_not_looked_at_every_turn(stage):
    for cpu in stage.cpus:
        stage.hog(prefix=f"taskset -c {cpu}")
    seconds = 3
    runs = parse_metrics(stage.host.run(f"sleep 1; bpftime --seconds {seconds}").stdout)
    assert 0 < runs["runs.kvmsched_dispat"] < 0.6 * len(stage.cpus) * seconds / TURN_S


def test_a_newcomer_waits_for_a_turn_and_not_for_a_slice(stage):
    """It comes by migration, since a task that wakes would preempt."""
    busy, idle = stage.cpus
    stage.hog(prefix=f"taskset -c {busy}")
    group = stage.group(cpu_weight=1000, cpuset_cpus=idle)
    visitor = stage.process(
        "exec 3<> <(:); while read -t 0.0$((60 + RANDOM % 32)) -u 3 || :; do "
        f"echo {busy} >{group}/cpuset.cpus; echo {idle} >{group}/cpuset.cpus; done", group)
    gaps = absences(stage.switches([visitor.pid], 8), visitor.pid)
    naps = sum(gap > 0.05 for gap in gaps)
    long_waits = sum(2.5 * TURN_S < gap <= 0.05 for gap in gaps)
    assert naps > 20 and long_waits < 0.15 * naps


@pytest.mark.long
def test_a_task_waits_out_a_per_cpu_kernel_thread_although_a_cpu_is_idle(stage):
    """Each write has a worker run on every CPU."""
    hog, nr_writes = stage.hog(), 600

    def figures():
        text = stage.host.read(f"/proc/{hog.pid}/sched")
        return [int(re.search(rf"{name} *: *(\d+)", text)[1])
                for name in ("nr_involuntary_switches", "nr_migrations")]

    stage.sleep(1)
    before = figures()
    stage.host.run(f"exec 3<> <(:); for ((n = 0; n < {nr_writes}; n++)); do "
                   "echo 1 >/proc/sys/vm/stat_refresh; read -t 0.02 -u 3 || :; done")
    preemptions, moves = (late - early for early, late in zip(before, figures()))
    assert preemptions > nr_writes / 2 and moves < 0.03 * preemptions
