# SPDX-License-Identifier: GPL-2.0-only
"""Each check fails on a run that breaks its promise, and passes on one that keeps it.

The runs are written by hand, so these tests hold whatever the scheduler does.
"""

from dataclasses import replace

import pytest

from hunt.generator import groups_for
from hunt.harm import harms, may_harm
from hunt.model import Change, HostSpec, Kernel, Tenant, Threads, Topology
from hunt.oracle import Rules
from hunt.promises import broken_on, judge
from hunt.run import TenantRun, ThreadRun
from hunt.simulator import Simulation

WINDOWS = 40
LIGHT = Threads(1, "bursts", (2000, 2000), (18000, 18000))


def vm(name, threads, slice_="machine", **fields):
    threads = Threads(threads, "computes") if isinstance(threads, int) else threads
    return Tenant(name, "vm", f"{slice_}/{name}", (threads,), **fields)


def host(cpus, *tenants, share_by="vm", changes=(), **settings):
    """A setting such as a=dict(weight=300) is for the group of that name."""
    groups = tuple(replace(group, **settings.get(group.path.rpartition("/")[2], {}))
                   for group in groups_for(tenants))
    return HostSpec(Topology(cpus), groups, tenants, Kernel(share_by), changes, 1, WINDOWS / 20)


def ran(part, count=1, want=1, wakeup_ms=0, **fields):
    """So many threads each ran for that part of each window, or for those parts."""
    parts = part if isinstance(part, list) else [part] * WINDOWS
    return TenantRun([ThreadRun(parts, [want - each for each in parts], **fields)] * count,
                     100 * bool(wakeup_ms), {99: wakeup_ms})


def broken(spec, idle=0, packing=None, **run):
    return {(each.check, each.tenant) for each in judge(spec, Simulation(run, idle, packing))}


def owed(spec, **wants):
    rules = Rules(spec)
    wants = {each.name: wants.get(each.name, [1] * each.width) for each in spec.tenants}
    return [sum(rules.among_threads(name, share, wants))
            for name, share in rules.divide(spec.machine.cpus, wants).items()]


@pytest.mark.parametrize("spec, shares", [
    (host(4, vm("a", 4), vm("b", 4), a=dict(weight=300)), [3, 1]),
    (host(4, vm("a", 1), vm("b", 4), a=dict(weight=300)), [1, 3]),
    (host(3, vm("a", 1), vm("b", 3), share_by="vcpu"), [0.75, 2.25]),
    (host(4, vm("a", 4), vm("b", 4), vm("c", 4, "other")), [1, 1, 2]),
    (host(4, vm("a", 4), vm("b", 4), a=dict(quota=0.5)), [0.5, 3.5]),
    (host(4, vm("a", 4), vm("b", 4), a=dict(weight=0)), [0.012, 3.988]),
    (host(4, vm("a", 4, reserve=3), vm("b", 4), vm("c", 4)), [3, 0.5, 0.5]),
    (host(4, vm("a", 4, reserve=1), vm("b", 4)), [2, 2]),
    (host(4, vm("a", 2), vm("b", 2), a=dict(cpuset=(0, 1)), b=dict(cpuset=(0, 1))), [1, 1]),
    (host(4, vm("a", Threads(2, "computes", pins=(0, 0))), vm("b", 1)), [1, 1]),
])
def test_the_oracle_agrees_with_shares_worked_out_by_hand(spec, shares):
    assert owed(spec) == pytest.approx(shares, abs=0.005)


def test_what_a_light_vm_leaves_goes_to_the_others():
    assert owed(host(2, vm("a", 2), vm("b", 2)), b=[0.1, 0.2]) == pytest.approx([1.7, 0.3])


def test_shares():
    spec = host(2, vm("a", 2), vm("b", 2))
    assert not broken(spec, a=ran(0.49, 2), b=ran(0.51, 2))
    assert broken(spec, a=ran(0.47, 2), b=ran(0.53, 2)) == {("share", "a")}


def test_a_thread_that_keeps_up_with_its_work_has_had_its_share():
    spec = host(2, vm("a", replace(LIGHT, paced=True)), vm("b", 2))
    assert not broken(spec, a=ran(0.6, want=0.97), b=ran(0.7, 2))
    assert broken(spec, a=ran(0.6), b=ran(0.7, 2)) == {("share", "a")}


def test_time_in_the_spare_class_makes_no_thread_busy():
    """The VM has waited throughout as a spare one, and is then behind for `windows` more."""
    def broken_after(windows):
        spec = host(1, vm("a", LIGHT, class_="spare"), vm("b", 1),
                    changes=(Change(1.5, "a", "class", "normal"),))
        rest = [0] * (WINDOWS - 10 - windows)
        a = TenantRun([ThreadRun([0] * 10 + [0.2] * windows + rest,
                                 [1] * 10 + [0.8] * windows + rest)], 0, {99: 0})
        return broken(spec, a=a, b=ran([1 - each for each in a.threads[0].ran]))

    assert not broken_after(15)
    assert broken_after(25) == {("share", "a")}


def test_bursts_that_coincide_may_take_from_a_busy_vm():
    """On average a is owed its whole CPU, but it is owed 0.4 in the eighth in which b works."""
    bursts = Threads(8, "bursts", (1000, 1000), (7000, 7000), paced=True, together=True)
    spec = host(4, vm("a", 1), vm("b", bursts), vm("c", 3), b=dict(weight=800))
    assert not broken(spec, a=ran(0.93), b=ran(0.125, 8, want=0.125), c=ran(0.69, 3))
    assert broken(spec, a=ran(0.85), b=ran(0.125, 8, want=0.125), c=ran(0.716, 3)) == {
        ("share", "a")}


def test_quotas():
    spec = host(2, vm("a", 2), a=dict(quota=1))
    assert not broken(spec, a=ran(0.52, 2, longest_wait_ms=90))
    assert broken(spec, a=ran(0.6, 2)) == {("quota", "a")}


def test_a_floor_holds_in_each_second():
    spec = host(2, vm("a", 1, reserve=0.5), vm("b", 2), a=dict(weight=1))
    assert not broken(spec, a=ran(0.495), b=ran(0.7525, 2))
    assert broken(spec, a=ran([0.48] * 20 + [0.52] * 20), b=ran(0.75, 2)) == {("floor", "a")}


@pytest.mark.parametrize("waits, is_broken", [
    (dict(longest_wait_ms=60, tail_wait_ms=30), False), (dict(longest_wait_ms=70), True),
    (dict(longest_wait_ms=60, tail_wait_ms=35), True)])
def test_waits_are_bounded_for_those_that_are_owed_a_quarter(waits, is_broken):
    spec = host(1, vm("a", 1), vm("b", 2), a=dict(weight=150))
    assert broken(spec, a=ran(0.6, **waits), b=ran(0.2, 2, **waits)) == (
        {("wait", "a")} if is_broken else set())


@pytest.mark.parametrize("late, is_broken", [(0, False), (1, False), (2, True)])
def test_a_new_weight_takes_effect_soon(late, is_broken):
    spec = host(1, vm("a", 1), vm("b", 1), changes=(Change(2, "machine/a", "weight", 900),))
    parts = [0.5] * (20 + late) + [0.9] * (20 - late)
    assert broken(spec, a=ran(parts), b=ran([1 - part for part in parts])) == (
        {("weight", "a")} if is_broken else set())


def test_only_a_vm_that_outweighs_all_others_has_precedence():
    heavy, equal = (host(2, vm("a", LIGHT), vm("b", 2), a=dict(weight=w)) for w in (1000, 100))
    prompt, slow = ran(0.1, want=0.105, wakeup_ms=3), ran(0.1, want=0.2, wakeup_ms=3)
    assert not broken(heavy, a=prompt, b=ran(0.95, 2))
    assert not broken(equal, a=slow, b=ran(0.95, 2))
    assert broken(heavy, a=slow, b=ran(0.95, 2)) == {("precedence", "a")}


def test_idle_cpus_and_failures():
    spec = host(4, vm("a", 1))
    assert not broken(spec, idle=0.03, a=ran(1))
    assert broken(spec, idle=0.05, a=ran(1)) == {("idle", "")}
    assert [each.check for each in judge(spec, Simulation({}, failure="a stall"))] == ["safety"]


def test_gangs_are_held_to_what_can_be_packed():
    """Alone, the gang makes nearly 2,000 rounds in the two seconds, and it is owed half of that."""
    spec = host(2, vm("a", Threads(2, "spins", (1000, 1000))), vm("b", 2))
    quick, slow = (dict(a=ran(0.5, 2, steps=steps), b=ran(0.5, 2)) for steps in (930, 700))
    assert not broken(spec, packing=1, **quick) and not broken(spec, packing=0.7, **slow)
    assert broken(spec, packing=1, **slow) == {("gang", "a")}


def test_gangs_among_light_vms():
    spec = host(4, vm("a", Threads(2, "spins", (1000, 1000))), vm("b", LIGHT))
    assert not broken(spec, a=ran(1, 2, steps=1600), b=ran(0.1, want=0.1))
    assert broken(spec, a=ran(1, 2, steps=1400), b=ran(0.1, want=0.1)) == {("gang", "a")}


@pytest.mark.parametrize("spec", [
    host(4, vm("a", 2), vm("b", 2), vm("c", 2), vm("d", 2), a=dict(weight=200)),
    host(4, vm("a", Threads(2, "spins", (500, 500))), vm("b", 2), vm("c", 2), vm("d", 2)),
    host(4, vm("a", 2, reserve=1.5), vm("b", 4), vm("c", 2), c=dict(quota=0.5)),
    host(4, vm("a", LIGHT), vm("b", Threads(4, "ticks", tick_hz=250)), vm("c", 2)),
])
def test_the_simulator_keeps_every_promise_on_plain_hosts(spec):
    assert not broken_on(spec)


def harmed(spec, default, ours):
    findings = harms(spec, default, ours)
    assert may_harm(spec, ours) or not findings, "the lab would have skipped the default's run"
    return {(each.check, each.tenant) for each in findings}


def test_a_flawless_run_needs_no_comparison():
    spec = host(1, vm("a", LIGHT), vm("b", 1))
    prompt, late = (dict(a=ran(0.1, want=0.11, wakeup_ms=ms), b=ran(0.9, longest_wait_ms=45))
                    for ms in (3.9, 4.1))
    assert not may_harm(spec, prompt) and may_harm(spec, late)


def test_a_busy_vm_is_harmed_only_below_both_its_share_and_the_default():
    spec = host(1, vm("a", 1), vm("b", 1))
    even, less, more = (dict(a=ran(part), b=ran(1 - part)) for part in (0.5, 0.45, 0.6))
    assert harmed(spec, even, less) == {("harmed-share", "a")}
    assert not harmed(spec, less, less) and not harmed(spec, more, even)


@pytest.mark.parametrize("default_ms, ours_ms, threads, is_harmed", [
    (3, 7.5, LIGHT, True), (3, 6.5, LIGHT, False), (6, 11, LIGHT, False),
    (3, 20, replace(LIGHT, rest_us=(2000, 2000)), False)])
def test_a_light_vm_is_harmed_by_late_wakeups(default_ms, ours_ms, threads, is_harmed):
    default, ours = (dict(a=ran(0.1, want=0.2, wakeup_ms=ms), b=ran(0.9))
                     for ms in (default_ms, ours_ms))
    assert harmed(host(1, vm("a", threads), vm("b", 1)), default, ours) == (
        {("harmed-wakeups", "a")} if is_harmed else set())


@pytest.mark.parametrize("default_ms, ours_ms, is_harmed", [
    (10, 55, True), (10, 45, False), (20, 55, False)])
def test_a_long_wait_harms_all_but_those_that_are_owed_little(default_ms, ours_ms, is_harmed):
    spec = host(1, vm("a", 1), vm("b", 1), a=dict(weight=2400))
    default, ours = (dict(a=ran([0.6] + [0.97] * 39, longest_wait_ms=ms),
                          b=ran([0.4] + [0.03] * 39, longest_wait_ms=ms))
                     for ms in (default_ms, ours_ms))
    assert harmed(spec, default, ours) == ({("harmed-wait", "a")} if is_harmed else set())
