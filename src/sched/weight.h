/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Flattens the cgroup tree into one weight for each task, so that one ordering serves.
 *
 * A group's weight is divided among its children by theirs. A child counts only for its activity:
 * the part of what it is owed that it takes. What it leaves thus goes to its siblings, and the
 * shares are max-min at every level. Each child shows its load to its parent, and only a change is
 * written, so steady tasks write nothing that other domains read.
 */
#pragma once

#include "sched/trace.h"

#define WEIGH_EVERY_NS (32 * MSEC)

/* As the kernel's cgroup_mode=concur has it: once for each runnable task, up to the CPUs. */
INLINE __u64 group_weight(const struct group *group)
{
	if (settings.share_by != SHARE_BY_VCPU)
		return (__u64)group->weight * ONE;
	return group->weight * greater(lesser(group->sum.tasks, (__u64)group->nr_cpus * ONE), ONE);
}

/* No child is owed more than the whole group, so one that is content counts for no more. */
INLINE __u64 load_of(__u64 weight, __u64 activity, const struct group *parent)
{
	if (activity < ONE * 15 / 16)
		weight = lesser(weight, greater(parent->sum.weight, weight / 16));
	return weight * activity / ONE;
}

INLINE bool show(__u64 *shown, __u64 value, __u64 *sum)
{
	if (value == *shown || (excess(value, *shown) | excess(*shown, value)) < value / 256)
		return false;
	env_add(sum, value - env_exchange(shown, value));
	return true;
}

SUBPROG bool show_load(struct load *shown NONNULL, const struct load *load NONNULL,
		       struct load *sum NONNULL)
{
	bool changed = show(&shown->weight, load->weight, &sum->weight);

	changed |= show(&shown->activity, load->activity, &sum->activity);
	changed |= show(&shown->tasks, load->tasks, &sum->tasks);
	return changed;
}

/* Whoever shows a group last must have seen its last sum, or a stale load would stay for good. */
INLINE void show_group(struct group *group, struct group *parent)
{
	for (int attempt = 0; attempt < 3; attempt++) {
		const struct load sum = group->sum;
		struct load load = { .activity = lesser(sum.activity, ONE), .tasks = sum.tasks };

		load.weight = load_of(group_weight(group), load.activity, parent);
		show_load(&group->shown, &load, &parent->sum);
		if (sum.activity == group->sum.activity && sum.tasks == group->sum.tasks)
			break;
	}
}

/* Brings the loads above a group up to date. */
SUBPROG int propagate(__u32 id)
{
	struct group *group = env_group(id);
	__u32 level;

	for_range(level, 0, MAX_DEPTH) {
		struct group *parent = group ? env_group(group->parent) : NULL;

		if (!parent)
			break;
		show_group(group, parent);
		group = parent;
	}
	return 0;
}

/* For a task that has slept for long, has ended, or is in another group now. */
SUBPROG int withdraw(struct task *t NONNULL)
{
	struct group *group = env_group(t->load.shown_in);
	struct vm *vm = t->load.shown_to_vm ? vm_of(t) : NULL;
	const struct load none = {};

	if (vm)
		show(&t->load.shown_to_vm, 0, &vm->activity);
	t->load.shown_to_vm = 0;
	if (group && show_load(&t->load.shown, &none, &group->sum))
		propagate(t->load.shown_in);
	t->load.weighed_at = 0;
	return 0;
}

/* Before a group's id, or its place in the tree, goes to another. */
INLINE void group_withdraw(struct group *group)
{
	struct group *parent = env_group(group->parent);
	const struct load none = {};

	if (parent && show_load(&group->shown, &none, &parent->sum))
		propagate(group->parent);
}

/* Where a weight counts once for a VM, it does so also among the other tasks of its cgroup. */
INLINE __u64 own_weight(const struct task *t, const struct vm *vm)
{
	__u64 weight = (__u64)t->facts.nice_weight * ONE;

	return vm ? weight * ONE / greater(vm->activity, ONE) : weight;
}

SUBPROG __u64 flatten(__u32 id, __u64 weight)
{
	__u64 part = 1 << 24;
	__u32 level;

	for_range(level, 0, MAX_DEPTH) {
		const struct group *group = env_group(id);

		if (!group)
			break;
		part = part * weight / greater(greater(group->sum.weight, weight), 1);
		weight = group_weight(group);
		id = group->parent;
	}
	return greater(part * weight >> (24 + 10 - WEIGHT_SHIFT), 1);
}

/* Since it was last weighed. A task that was withdrawn is taken to be busy until we know better. */
INLINE void measure_activity(struct task *t, __u64 now)
{
	__u64 owed = (t->load.served + t->load.forfeited) / ONE;
	__u64 activity = owed ? lesser(t->load.served / owed, ONE) : ONE;
	__u64 runnable =
		lesser(t->load.runnable_ns * ONE / greater(now - t->load.weighed_at, 1), ONE);

	t->load.activity = t->load.weighed_at ? activity : ONE;
	t->load.runnable = t->load.weighed_at ? (t->load.runnable + runnable + 1) / 2 : ONE;
	t->load.served = t->load.weighed_at ? t->load.served * 3 / 4 : 0;
	t->load.forfeited = t->load.weighed_at ? t->load.forfeited * 3 / 4 : 0;
	t->load.runnable_ns = 0;
	t->load.weighed_at = now;
}

/* For a task that competes for a CPU. Weights mean nothing to the others. */
SUBPROG int weigh(struct task *t NONNULL, __u64 now)
{
	struct group *group = env_group(t->facts.group);
	struct vm *vm;

	if (t->load.shown_in != t->facts.group)
		withdraw(t);
	else if (t->load.weighed_at && excess(now, t->load.weighed_at) < WEIGH_EVERY_NS)
		return 0;
	t->load.shown_in = t->facts.group;
	measure_activity(t, now);
	vm = settings.share_by == SHARE_BY_VM ? vm_of(t) : NULL;
	if (vm)
		show(&t->load.shown_to_vm, t->load.activity, &vm->activity);
	if (group) {
		const struct load load = { load_of(own_weight(t, vm), t->load.activity, group),
					   t->load.activity,
					   greater(t->load.activity, t->load.runnable) };

		show_load(&t->load.shown, &load, &group->sum);
		propagate(t->facts.group);
	}
	t->fair.weight = flatten(t->facts.group, own_weight(t, vm));
	trace(TRACE_WEIGHT, t->tid, t->place.cpu, 0, t->fair.weight);
	return 0;
}

/* A short sleep changes no load. The planner comes back to see whether it was short. */
SUBPROG int weight_sleep(struct task *t NONNULL)
{
	__u32 *listed = &env_cpu(t->place.cpu)->sleepers[t->tid % NR_SLEEPERS];
	struct task *earlier;

	if (!t->load.weighed_at)
		return 0;
	if (t->place.slept_ns > WEIGH_EVERY_NS)
		return withdraw(t);
	earlier = *listed && *listed != t->tid ? env_task(*listed) : NULL;
	*listed = t->tid;
	return earlier && earlier->place.state == TASK_ASLEEP && earlier->place.cpu == t->place.cpu
		       ? withdraw(earlier)
		       : 0;
}

SUBPROG int expire_sleepers(__u32 cpu, __u64 now)
{
	__u32 n;

	for_range(n, 0, NR_SLEEPERS) {
		__u32 *listed = &env_cpu(cpu)->sleepers[bounded(n, NR_SLEEPERS)];
		const __u32 tid = *listed ? env_exchange(listed, 0) : 0;
		struct task *t = tid ? env_task(tid) : NULL;

		if (!t || t->place.state != TASK_ASLEEP || t->place.cpu != cpu)
			continue;
		if (excess(now, t->place.state_since) < WEIGH_EVERY_NS && !*listed)
			*listed = tid;
		else
			withdraw(t);
	}
	return 0;
}
