# SPDX-License-Identifier: GPL-2.0-only
"""The affinity backend on real kernels. Before 6.2, a cpuset overwrites its threads' masks."""

import json
import signal

import pytest
from affinity_support import RUN, beside_a_pinned_vm, launch, masks, parted, start, stop
from support import until

from bench.scheduler import kvmsched
from lab import GuestSpec

JOURNAL = "/run/kvmsched/journal"


def on_kernels(*quick, slow=("6.1", "6.12", "7.3"), **shape):
    """CI runs a test on the quick ones, and `make soak` on the rest."""
    return pytest.mark.parametrize("kernel", [
        pytest.param(series, marks=[pytest.mark.machine(kernel=series, **shape),
                                    *[pytest.mark.long] * (series not in quick)])
        for series in slow])


def two_vms(stage, **files):
    return [stage.busy_vm(2, stage.group(**files)) for _ in range(2)]


def all_free(stage, vms):
    return masks(stage, [tid for vm in vms for tid in vm.tids]) == [set(stage.cpus)] * 2 * len(vms)


@on_kernels("6.1", slow=("6.1", "6.12"))
def test_auto_falls_back_says_what_it_lacks_and_leaves_nothing(stage, kernel):
    vms = two_vms(stage)
    daemon, _ = parted(stage, vms, "kvmsched run")
    status = stage.ask("status")
    assert status["active"] and status["kernel"]["sched_ext"] == "unavailable"
    assert status["daemon"]["backend_reason"] == "this kernel has no sched_ext"
    assert status["daemon"]["lacks"] == ["boost", "ipi", "cosched", "io", "hint", "numa"]
    assert status["daemon"]["affinity"]["changes"]

    for command in ("kvmsched run", "kvmsched restore"):
        refused = stage.host.run(command, check=False)
        assert refused.status == 1 and "already running" in refused.stderr

    status, _, log = stop(daemon)
    assert status == 0 and "affinity backend: this kernel has no sched_ext" in log
    assert "lacks the mechanisms boost, ipi, cosched, io, hint" in log
    assert all_free(stage, vms)
    stage.host.run(f"test ! -e {JOURNAL} && kvmsched restore && "
                   "kvmsched restore --state-dir /run/none && test ! -e /run/none")


@on_kernels("6.1")
def test_an_operators_change_wins_and_restore_mends_the_rest(stage, kernel):
    daemon, tids = parted(stage, two_vms(stage), frozen=True)
    stop(daemon, signal.SIGKILL)
    (theirs,), _ = masks(stage, tids)
    stage.host.run(f"taskset -pc {theirs} {tids[1]}")
    assert "restored" in stage.host.run("kvmsched restore").stderr
    assert masks(stage, tids) == [set(stage.cpus), {theirs}]


@on_kernels()
def test_an_operators_change_wins_while_it_runs(stage, kernel):
    daemon, tids = parted(stage, two_vms(stage), frozen=True)
    (theirs,), _ = masks(stage, tids)
    stage.host.run(f"taskset -pc {theirs} {tids[1]}")
    daemon.signal(signal.SIGCONT)
    until(lambda: f" {tids[1]} " not in stage.host.read(JOURNAL), "the daemon to notice", 20)
    assert f"(thread {tids[1]}) alone" in stop(daemon).stderr
    assert masks(stage, tids) == [set(stage.cpus), {theirs}]


@on_kernels("6.1")
def test_a_cpuset_shrinks_and_grows_meanwhile(stage, kernel):
    def confine(cpus):
        for vm in vms:
            stage.host.write(f"{vm.group}/cpuset.cpus", ",".join(map(str, cpus)))

    vms = two_vms(stage, cpuset_cpus=",".join(map(str, stage.cpus)))
    daemon, _ = parted(stage, vms)
    confine(stage.cpus[:1])
    until(lambda: "thread" not in stage.host.read(JOURNAL), "the daemon to let go", 20)
    assert "alone" not in stop(daemon).stderr
    confine(stage.cpus)
    assert all_free(stage, vms)


def test_placing_a_thread_neither_adds_a_pin_nor_removes_one(stage):
    first, second = stage.cpus
    free = stage.hog(stage.group(cpuset_cpus=str(first)))
    pinned = stage.hog(prefix=f"taskset -c {second}")
    until(lambda: masks(stage, [pinned.pid]) == [{second}], "taskset")
    stage.place({free.pid: first, pinned.pid: first})
    stage.host.write(f"{free.group}/cpuset.cpus", f"{first},{second}")
    assert masks(stage, [free.pid, pinned.pid]) == [{first, second}, {second}]


@pytest.mark.machine(cpus=8, threads=2, caches=2)
def test_the_next_start_restores_and_a_cpuset_can_still_grow(stage):
    """That start uses scx. This kernel would remember a restored list of CPUs as a pin."""
    cpus = stage.cpus[:3:2]
    vms = two_vms(stage, cpuset_cpus=",".join(map(str, cpus)))
    daemon, _ = parted(stage, vms, cpus=cpus, frozen=True)
    stop(daemon, signal.SIGKILL)
    for vm in vms:
        vm.job.signal(signal.SIGSTOP)
    with kvmsched(stage.host):
        for vm in vms:
            stage.host.write(f"{vm.group}/cpuset.cpus", ",".join(map(str, stage.cpus)))
        assert all_free(stage, vms)


@on_kernels("7.3", partitioned=True)
def test_a_change_that_hurts_a_neighbour_is_undone(stage, kernel):
    vm = beside_a_pinned_vm(stage)
    daemon = start(stage)
    until(lambda: stage.ask("status")["daemon"]["affinity"]["undone"], "the undoing", 30)
    assert "backing off for 2 s" in stop(daemon).stderr
    assert all_free(stage, [vm])


@on_kernels("6.1", partitioned=True)
def test_a_dry_run_and_a_full_disk_change_nothing(stage, kernel):
    vm = beside_a_pinned_vm(stage)
    stage.host.write("/tmp/dry.log", "")
    daemon = launch(stage, f"{RUN} --dry-run --duration 100s --state-dir /run/dry 2>/tmp/dry.log")
    until(lambda: f"to vCPU 1 of tinyvm (thread {vm.tids[1]})" in stage.host.read("/tmp/dry.log"),
          "the dry run to name a change")
    assert all_free(stage, [vm]) and stop(daemon).status == 0
    stage.host.run("test ! -e /run/dry")

    # There is room for the empty journal, and not for the one that is to replace it.
    status, _, log = stage.host.run(
        "mkdir -p /run/small && mount -t tmpfs -o size=4k small /run/small && "
        f"{RUN} --state-dir /run/small; status=$?; umount /run/small; exit $status", check=False)
    assert status == 1 and "cannot write /run/small/journal: No space left on device" in log
    assert "scheduling with" in log and all_free(stage, [vm])


@pytest.mark.long
@pytest.mark.machine(partitioned=True)
@pytest.mark.parametrize("args, acts", [("--vm tiny*", True), ("--vm other", False),
                                        ("--disable scatter", False)])
def test_it_can_be_confined(stage, args, acts):
    beside_a_pinned_vm(stage)
    log = stage.host.run(f"set -f; {RUN} --dry-run {args}").stderr
    assert ("would give" in log, "would change nothing" in log) == (acts, not acts)


@on_kernels(partitioned=True)
def test_a_vm_that_starts_later_is_found_and_a_quiet_one_left_alone(stage, kernel):
    daemon = start(stage)
    quiet = stage.busy_vm(1), stage.vm("--vcpus 2")
    until(lambda: [vm["opted_out"] for vm in stage.ask("vms")["vms"]] == [False] * 2, "the census")
    assert stage.ask("status")["daemon"]["affinity"]["changes"] == 0
    quiet[0].kill()
    beside_a_pinned_vm(stage)
    until(lambda: stage.ask("status")["daemon"]["affinity"]["changes"], "a change", 30)
    assert f"(pid {quiet[1].pid})" not in stop(daemon).stderr


@on_kernels()
def test_a_torn_journal_stops_restore_and_run(stage, kernel):
    vms = two_vms(stage)
    stop(parted(stage, vms, frozen=True)[0], signal.SIGKILL)
    stage.host.run(f"truncate -s -3 {JOURNAL}")
    for command in ("kvmsched restore", RUN):
        status, _, log = stage.host.run(command, check=False)
        assert status == 1 and f"{JOURNAL} is torn" in log
    stage.host.run(f"rm {JOURNAL}")
    assert all_free(stage, vms)


@on_kernels()
def test_the_tools_tell_the_truth_about_it(stage, kernel):
    daemon, tids = parted(stage, two_vms(stage))
    doctor = json.loads(stage.host.run("kvmsched doctor --json --interval 1s", check=False).stdout)
    assert "pin-overlap" not in {finding["id"] for finding in doctor["findings"]}
    assert ["scheduling" in backend["reasons"][0] for backend in doctor["backends"]] == [
        False, True]
    vm = stage.ask("top --interval 200ms")["vms"][0]
    assert (vm["counters"], vm["boosts_per_s"], vm["opted_out"]) == (None, None, False)
    assert "affinity" in vm["unavailable"]["boosts_per_s"]
    metrics = stage.host.run("kvmsched metrics").stdout
    assert "\nkvmsched_active 1\n" in metrics and "\nkvmsched_vm_boosts_total" not in metrics
    stop(daemon, signal.SIGKILL)
    assert not stage.ask("status")["active"]
    stage.host.run("kvmsched restore")


@on_kernels(slow=("6.1", "6.12"))
def test_a_real_guests_vcpus_are_watched(stage, kernel):
    (guest,) = stage.host.start_guests([GuestSpec("real")])
    daemon = start(stage)
    watched = stage.host.run(f"ls -l /proc/{daemon.pid}/fd").stdout
    assert all(f"/task/{tid}/schedstat" in watched for tid in guest.vcpu_tids())
    stop(daemon)
    guest.stop()
