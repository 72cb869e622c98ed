# SPDX-License-Identifier: GPL-2.0-only
"""cpu.max, which the kernel does not enforce under sched_ext."""

import pytest
from support import HOG, absences, overlap, until

pytestmark = pytest.mark.usefixtures("scheduler")


def cpus(*amounts):
    return pytest.approx(list(amounts), rel=0.02, abs=0.003)


def test_a_quota_that_appears_changes_and_goes(stage):
    vm = stage.busy_vm(2, stage.group("vm"))
    for quota in (0.5, 0.2):
        stage.group("vm", cpu_max=f"{quota * 100000:.0f} 100000")
        assert stage.cpus_used(vm.pid, warmup=0.3) == cpus(quota)
    stage.group("vm", cpu_max="max")
    assert stage.cpus_used(vm.pid, warmup=0.3, seconds=1)[0] > 1


def test_ancestors_and_ordinary_processes(stage):
    stage.group("slice", cpu_max="60000 100000")
    inner = stage.hog(stage.group("slice/a/b", cpu_max="10000 100000"))
    other = stage.hog(stage.group("slice/c"))
    used = stage.cpus_used(inner.pid, other.pid, seconds=4)
    assert used == cpus(0.1, 0.5)


def test_a_quota_for_each_vcpu(stage):
    vm = stage.busy_vm(2, stage.group("vm"))
    groups = [f"{vm.group}/vcpu{n}" for n in range(2)]
    for group in groups:
        stage.host.run(f"mkdir {group} && echo threaded >{group}/cgroup.type")
    stage.host.write(f"{vm.group}/cgroup.subtree_control", "+cpu")
    for group, tid, quota in zip(groups, vm.tids, (20000, 50000)):
        stage.host.write(f"{group}/cgroup.threads", str(tid))
        stage.host.write(f"{group}/cpu.max", f"{quota} 100000")
    assert stage.cpus_used(*groups, warmup=0.3) == cpus(0.2, 0.5)


def test_what_a_capped_vm_leaves_goes_by_weight(stage):
    vms = [stage.busy_vm(2, stage.group(cpu_weight=weight, cpu_max=quota))
           for weight, quota in ((100, "max"), (200, "max"), (400, "40000 100000"))]
    light, heavy, capped = stage.cpus_used(*(vm.pid for vm in vms))
    assert [capped, heavy / light] == cpus(0.4, 2)


def test_a_long_queue_costs_a_vm_none_of_its_quota(stage):
    """Its weight would give it 0.29 CPU. Each time it is let go, it finds twelve tasks queued."""
    pins = f"--pin 0={stage.cpus[0]} --pin 1={stage.cpus[0]}"
    capped = stage.busy_vm(2, stage.group(cpu_weight=240, cpu_max="20000 100000"), pins)
    for _ in range(6):
        stage.busy_vm(2, args=pins)
    assert stage.cpus_used(capped.pid) == cpus(0.2)


def test_burst_is_saved_up_and_spent_once(stage):
    group = stage.group(cpu_max="200000 1000000", cpu_max_burst=200000)
    vm = stage.busy_vm(1, group)
    (vcpu,) = stage.scheduled(vm.tids, 1.3, f"kill -STOP {vm.pid}; sleep 3; kill -CONT {vm.pid}")
    assert vcpu.ran == pytest.approx(0.2 * 1.3 + 0.2 + 0.2, abs=0.04)


@pytest.mark.parametrize("nr_vcpus, behaviour, quota_ms", [
    (1, "40000:160000", 50), (1, "9000:191000", 10), (2, "0-20000:0-80000", 60)])
def test_work_that_fits_its_quota_is_not_held_up(stage, nr_vcpus, behaviour, quota_ms):
    vm = stage.vm(f"--vcpus {nr_vcpus} 0-{nr_vcpus - 1}=work:{behaviour}",
                  stage.group(cpu_max=f"{quota_ms}000 100000"))
    stage.sleep(0.5)
    vcpu = stage.scheduled(vm.tids, 3)[0]
    assert vcpu.waited < 0.05 * vcpu.ran


def test_vcpus_stop_together_and_briefly(stage):
    vm = stage.busy_vm(2, stage.group(cpu_max="80000 100000"))
    switches = stage.switches(vm.tids, 2)
    stops = sorted(absences(switches, vm.tids[0]))
    assert overlap(switches, vm.tids) > 0.7
    # The default scheduler stops this VM for 60 ms of each period.
    assert stops[len(stops) * 9 // 10] < 0.025


def test_a_throttled_vm_leaves_a_cpu_that_a_real_time_task_takes(stage):
    vm = stage.busy_vm(2, stage.group(cpu_max="10000 100000"))
    tids = vm.tids
    stage.place(dict.fromkeys(tids, stage.cpus[0]))
    stage.hog(prefix=f"taskset -c {stage.cpus[0]} chrt -f 1")
    ran = [vcpu.ran for vcpu in stage.scheduled(tids, 2)]
    assert min(ran) > 0.1 * sum(ran) > 0.018


def test_throttled_time_is_exported(stage):
    vm = stage.busy_vm(1, stage.group(cpu_max="25000 100000"))

    def figures():
        times = stage.counters(vm)["roles"]["vcpu"]
        (quota,) = (quota for quota in stage.ask("status")["daemon"]["quotas"]
                    if quota["cgroup"] and vm.group.endswith(quota["cgroup"]))
        return times["run_ns"], times["throttled_ns"], quota["throttled_ns"]

    ran, throttled, group_throttled = stage.during(3, figures)
    assert [throttled / ran, group_throttled / ran] == pytest.approx([3, 3], rel=0.25)


def test_a_quota_that_is_gone_is_not_listed(stage):
    def listed():
        return len(stage.ask("status")["daemon"]["quotas"])

    before = listed()
    _, ended = (stage.hog(stage.group(name, cpu_max=20000)) for name in ("lifted", "ended"))
    until(lambda: listed() == before + 2, "both quotas")
    stage.group("lifted", cpu_max="max")
    ended.kill()
    stage.host.run(f"rmdir {ended.group}")
    until(lambda: listed() == before, "both to go", 10)


def test_a_new_group_inherits_nothing_from_a_removed_one(stage):
    for quota in ("1000 1000000", "max") * 2:
        hog = stage.hog(stage.group("again", cpu_max="max"))
        stage.group("again", cpu_max=quota)
        (used,) = stage.cpus_used(hog.pid, warmup=0.2, seconds=0.5)
        assert used > 0.5 if quota == "max" else used < 0.02
        hog.kill()
        stage.host.run(f"rmdir {hog.group}")


@pytest.mark.long
def test_the_smallest_quota_on_a_wide_vm(stage):
    """Outlasts the watchdog. Each vCPU runs now and then, and a kill needs no quota."""
    vm = stage.vm("--vcpus 48 0-47=busy", stage.group("vm"))
    tids = vm.tids
    stage.group("vm", cpu_max="1000 1000000")
    assert stage.cpus_used(vm.pid, warmup=1, seconds=16)[0] < 48 * 0.0005 / 2
    counts = f"cut -d' ' -f3 {' '.join(f'/proc/{tid}/schedstat' for tid in tids)}"
    assert min(stage.during(4, lambda: list(map(int, stage.host.run(counts).stdout.split())))) > 0
    # Its debt would take minutes to repay.
    stage.host.run(f"kill -KILL {vm.pid}")
    until(vm.job.done, "the VM to die", 15)


def test_a_task_is_not_throttled_while_it_holds_a_lock(stage):
    """Reading its command line needs that lock. One call of its takes ten periods' quota."""
    holder = stage.process(f"exec {HOG} lock", stage.group("holder"))
    stage.sleep(0.5)
    stage.group("holder", cpu_max="1000 100000")
    took = stage.host.run(f"TIMEFORMAT=%R; for n in $(seq 10); do sleep 0.2; "
                          f"time cat /proc/{holder.pid}/cmdline; done").stderr.split()
    assert max(map(float, took)) < 0.1
    assert stage.cpus_used(holder.pid)[0] < 0.03


@pytest.mark.machine(cgroup_v1=True)
def test_cgroup_v1(stage):
    light, heavy, capped = (stage.busy_vm(2, stage.group(**files)) for files in (
        {"cpu_shares": 512}, {"cpu_shares": 1024}, {"cpu_cfs_quota_us": 20000}))
    light, heavy, capped = stage.cpus_used(light.pid, heavy.pid, capped.pid)
    assert [capped, heavy / light] == cpus(0.2, 2)


def test_a_tree_too_deep_is_reported(stage):
    stage.hog(stage.group("/".join("abcdefghijklmnop")))
    until(lambda: "groups" in stage.ask("status")["daemon"]["past_limits"], "the report")
