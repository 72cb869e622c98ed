# SPDX-License-Identifier: GPL-2.0-only
"""Nice levels, weights, sleepers and host services."""

import pytest
from support import HOG

pytestmark = pytest.mark.usefixtures("scheduler")


def near(*parts):
    return pytest.approx([part / sum(parts) for part in parts], rel=0.02, abs=0.004)


def test_nice_levels(stage):
    group = stage.group()
    hogs = [stage.hog(group, f"nice -n {nice}") for nice in (0, 0, 5, 5)]
    assert stage.shares(*hogs) == near(1024, 1024, 335, 335)


def test_sched_idle_gets_what_is_left(stage):
    group = stage.group()
    background = stage.hog(group, "chrt --idle 0")
    assert stage.shares(background, stage.hog(group)) == near(1, 1)
    assert stage.shares(background, stage.hog(group))[0] < 0.03


@pytest.mark.parametrize("prefix, weight", [("nice -n 19", 15), ("chrt --idle 0", 3)])
def test_background_work_gets_its_weight(stage, prefix, weight):
    """The naps sweep over the slots, so that many plans meet the other hog as it is preempted.

    The background hog runs for a whole slot at a time, and takes up to two such turns in advance
    while the others start. So the warm-up lasts for three of its turns, and the sample for ten.
    """
    group, pin = stage.group(), f"taskset -c {stage.cpus[0]}"
    hogs = stage.hog(group, f"{pin} {prefix}"), stage.hog(group, pin)
    stage.process(f"exec {pin} bash -c 'exec 3<> <(:); while :; do read -t 0.001 -u 3; done'")
    between_turns = 0.004 * 1024 / weight
    share = stage.shares(*hogs, warmup=3 * between_turns, seconds=10 * between_turns)[0]
    assert share == pytest.approx(weight / (1024 + weight), rel=0.2)


@pytest.fixture
def autogroups(stage):
    knob = "/proc/sys/kernel/sched_autogroup_enabled"
    before = stage.host.read(knob).strip()
    stage.host.write(knob, "1")
    yield
    stage.host.write(knob, before)


def test_an_autogroup_is_a_group(stage, autogroups):
    """Were it not, the lone session would get a fortieth."""
    to_root = "echo $$ >/sys/fs/cgroup/cgroup.procs"
    pin = f"taskset -c {stage.cpus[0]}"
    crowd = stage.process(f"{to_root}; for n in $(seq 39); do {pin} {HOG} & done; exec {pin} {HOG}")
    lone = stage.process(f"{to_root}; exec {pin} {HOG}")
    assert stage.host.read(f"/proc/{crowd.pid}/autogroup").startswith("/autogroup-")
    assert stage.cpus_used(lone.pid)[0] > 0.2


def test_a_crowd_that_is_owed_nothing_hides_no_vm(stage):
    crowd = stage.group(cpu_idle=1)
    for _ in range(16):
        stage.hog(crowd)
    assert stage.shares(*(stage.busy_vm(1) for _ in range(4))) == near(1, 1, 1, 1)


def test_three_tasks_share_two_cpus(stage):
    group = stage.group()
    assert stage.shares(*(stage.hog(group) for _ in range(3))) == near(1, 1, 1)


def test_weights_multiply_down_the_tree_and_follow_changes(stage):
    stage.group("slice", cpu_weight=300)
    vms = [stage.busy_vm(2, stage.group(name, cpu_weight=weight))
           for name, weight in (("slice/a", 100), ("slice/b", 200), ("c", 100))]
    assert stage.shares(*vms) == near(1, 2, 1)
    stage.group("slice", cpu_weight=100)
    assert stage.shares(*vms) == near(1, 2, 3)
    stage.host.write(f"{stage.group('slice/d', cpu_weight=100)}/cgroup.procs", str(vms[2].pid))
    assert stage.shares(*vms) == near(1, 2, 1)


def test_shares_are_those_of_the_kernels_own_rule(stage):
    """By cgroup_mode=concur, a cgroup's weight counts for each busy thread, up to its CPUs."""
    vms = [stage.busy_vm(size) for size in (1, 2, 6)]
    assert stage.ask("status")["daemon"]["share_by"] == "vcpu"
    assert stage.shares(*vms, warmup=1.5, seconds=5) == near(1, 2, 2)


def test_an_idle_group_gets_what_is_left(stage):
    background = stage.busy_vm(2, stage.group(cpu_idle=1))
    assert stage.shares(background, stage.busy_vm(1)) == near(1, 1)
    assert stage.shares(background, stage.busy_vm(1))[0] < 0.03


def test_pinned_and_unpinned_mix(stage):
    pin = f"--pin 0={stage.cpus[0]}"
    vms = [stage.busy_vm(1, stage.group(cpu_weight=weight), pin) for weight in (100, 300)]
    assert stage.shares(*vms, stage.busy_vm(2), warmup=1) == near(1, 3, 4)


def test_a_sleeper_hardly_waits_behind_a_crowd(stage):
    group = stage.group()
    hogs = [stage.hog(group) for _ in range(16)]
    # It must not fork for each nap: on a slow machine that costs as much as a hog's share.
    sleeper = stage.process("exec 3<> <(:); while :; do read -t 0.05 -u 3; done", group)
    stage.cpus_used(sleeper.pid, warmup=0)

    def mean_wait(process):
        (thread,) = stage.scheduled([process.pid], 2)
        return thread.waited / thread.count

    assert mean_wait(sleeper) < mean_wait(hogs[0]) / 4


def test_a_reader_does_not_preempt_its_writer_at_each_message(stage):
    group, nr_messages = stage.group(), 3000
    pipeline = f"dd if=/dev/zero bs=64 count={nr_messages} status=none | cat >/dev/null"
    for _ in range(5):  # So that no writer gets a quarter of the CPU.
        stage.hog(group, f"taskset -c {stage.cpus[0]}")

    def switches():
        return int(stage.host.read("/proc/stat").split("ctxt ")[1].split()[0])

    before = switches()
    stage.process(f"taskset -c {stage.cpus[0]} bash -c '{pipeline}'", group).job.wait()
    assert switches() - before < nr_messages / 2


def test_kernel_threads_and_services_run_beside_the_heaviest_vm(stage):
    stage.busy_vm(8, stage.group(cpu_weight=10000))
    service = stage.process(f"taskset -c {stage.cpus[1]} sleep 0.1")
    # This waits for a worker on every CPU.
    stage.host.write("/proc/sys/vm/stat_refresh", "1")
    assert service.job.wait().status == 0


def test_work_leaves_a_cpu_that_a_real_time_task_takes(stage):
    vms = [stage.busy_vm(2) for _ in range(2)]
    stage.hog(prefix=f"taskset -c {stage.cpus[0]} chrt -f 1")
    stage.cpus_used(vms[0].pid, warmup=0)
    tids = [tid for vm in vms for tid in vm.tids]
    ran = [vcpu.ran for vcpu in stage.scheduled(tids, 2)]
    # The hog gives its CPU up for 50 ms each second, and either VM may get all of that.
    assert sum(ran[:2]) == pytest.approx(sum(ran[2:]), abs=0.12) and min(ran) > 0.1 * sum(ran)


def test_exec_from_a_thread_strands_nobody(stage):
    """The thread takes over its leader's id, here often while one of the two is queued."""
    group, pin = stage.group(), f"taskset -c {stage.cpus[0]}"
    for _ in range(2):
        stage.hog(group, pin)
    assert stage.process(f"exec {pin} reexec 30", group).job.wait().status == 0
