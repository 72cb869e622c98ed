# SPDX-License-Identifier: GPL-2.0-only
"""Work that the scheduler spares itself: solos and relays."""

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


def test_a_newcomer_waits_for_a_turn_and_not_for_a_solo(stage):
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


def test_the_ends_of_a_pipe_do_not_stop_a_guest_at_each_message(stage):
    vms = [stage.busy_vm(2) for _ in range(2)]
    nr_trips = 1000

    def switches():
        return sum(stage.schedstat(tid)[2] for vm in vms for tid in vm.tids)

    before = switches()
    assert stage.process(
        "coproc cat; "
        f"for ((i = 0; i < {nr_trips}; i++)); do echo >&${{COPROC[1]}}; read -u $COPROC; done"
    ).job.wait().status == 0
    assert switches() - before < nr_trips
