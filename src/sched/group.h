/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Flattens the cgroup tree into one weight for each task, so that one ordering serves.
 *
 * A group's weight is divided among its children by theirs. A child counts only for its activity:
 * the part of what it is owed that it takes. What it leaves thus goes to its siblings, and the
 * shares are max-min at every level. Each child shows its load to its parent, and only a change is
 * written, so steady tasks write nothing that other CPUs read. A walk takes MAX_DEPTH steps at
 * most.
 */
#pragma once

#include "sched/lookup.h"

#define MIN_WEIGHT 16 /* so that no product with an inverse overflows */
#define PART_SHIFT 24 /* of a task's part of a group */

/* A change of less than one part in this many is not worth a write. */
#define LOAD_PRECISION 256
#define USAGE_PRECISION 4
#define SMALL_PART 64
/* A child that uses less than one part in this many of a CPU does little but tick. */
#define TICKING_PART 32
/* A child that leaves more than one part in this many of its share is content. */
#define CONTENT_PART 16
/* Where all children are content, their weights shrink to this, which keeps them exact enough. */
#define MIN_SUM ONE
/* Whoever loses the race to show a group so many times leaves it to the winners. */
#define SHOW_ATTEMPTS 3

/* As the kernel's cgroup_mode=concur has it: once for each runnable task, up to the CPUs. */
INLINE __u64 group_weight(const struct group *group)
{
	if (settings.share_by != SHARE_BY_VCPU)
		return (__u64)group->weight * ONE;
	return group->weight * greater(lesser(group->sum.tasks, (__u64)group->nr_cpus * ONE), ONE);
}

/*
 * What a child counts for, if it has @weight and the rest of @load. No child is owed more than the
 * whole group, so one that outweighs its siblings counts only for its part of that. If it has just
 * become busy, it has no activity to go by. But it can take only a CPU for
 * each task, and its siblings show how much weight a CPU takes, to within their precision.
 */
SUBPROG int group_weigh(struct load *load NONNULL, __u64 weight, const struct load *shown NONNULL,
			const struct load *sum NONNULL)
{
	const __u64 nominal = excess(sum->nominal, shown->nominal);
	const __u64 others = greater(excess(sum->weight, shown->weight), MIN_SUM);
	const __u64 usage = excess(sum->usage, shown->usage);
	const __u64 most = others * load->tasks / greater(usage, 1);
	const bool is_steady =
		load->usage >= ONE - ONE / USAGE_PRECISION || load->usage < ONE / TICKING_PART;

	load->weight = load->nominal = weight * load->activity / FULL;
	/* Shrunken siblings may grow back at any time, so a child with bursts does not follow them.
	 */
	if (weight >
	    load->nominal + (is_steady ? lesser(others, nominal) : nominal + weight / CONTENT_PART))
		load->weight = lesser(load->weight,
				      others * load->activity / greater(FULL - load->activity, 1));
	if (weight > 2 * nominal && 2 * load->untried > load->tasks && usage)
		load->weight = lesser(load->weight, most + 2 * most / USAGE_PRECISION);
	return 0;
}

/* The errors of many small loads cancel out. */
INLINE __u64 group_precision(__u64 activity)
{
	return activity < FULL / SMALL_PART ? USAGE_PRECISION : LOAD_PRECISION;
}

/* The exchange keeps the sum right, whoever else shows or withdraws the same load. */
INLINE bool group_show_one(__u64 *shown, __u64 value, __u64 *sum, __u64 precision)
{
	if (value == *shown || (excess(value, *shown) | excess(*shown, value)) < value / precision)
		return false;
	env_add(sum, value - env_exchange(shown, value));
	return true;
}

SUBPROG bool group_show(struct load *shown NONNULL, const struct load *load NONNULL,
			struct load *sum NONNULL)
{
	const __u64 precision = group_precision(load->activity);
	bool changed = group_show_one(&shown->weight, load->weight, &sum->weight, precision);

	changed |= group_show_one(&shown->nominal, load->nominal, &sum->nominal, USAGE_PRECISION);
	changed |= group_show_one(&shown->activity, load->activity, &sum->activity, precision);
	changed |= group_show_one(&shown->tasks, load->tasks, &sum->tasks, precision);
	changed |= group_show_one(&shown->usage, load->usage, &sum->usage, USAGE_PRECISION);
	changed |= group_show_one(&shown->untried, load->untried, &sum->untried, USAGE_PRECISION);
	return changed;
}

/* Whoever shows a group last must have seen its last sum, or a stale load would stay for good. */
INLINE void group_show_to(struct group *group, struct group *parent)
{
	for (int attempt = 0; attempt < SHOW_ATTEMPTS; attempt++) {
		struct load load = group->sum;
		const __u64 activity = load.activity, tasks = load.tasks;

		load.activity = lesser(activity, FULL);
		group_weigh(&load, group_weight(group), &group->shown, &parent->sum);
		group_show(&group->shown, &load, &parent->sum);
		if (activity == group->sum.activity && tasks == group->sum.tasks)
			break;
	}
}

/* Brings the loads above a group up to date. */
SUBPROG int group_propagate(__u32 id)
{
	struct group *group = env_group(id);
	__u32 level;

	for_range(level, 0, MAX_DEPTH) {
		struct group *parent = group ? env_group(group->parent) : NULL;

		if (!parent)
			break;
		group_show_to(group, parent);
		group = parent;
	}
	return 0;
}

/* Before a group's id, or its place in the tree, goes to another. */
INLINE void group_withdraw(struct group *group)
{
	struct group *parent = env_group(group->parent);
	const struct load none = {};

	if (parent && group_show(&group->shown, &none, &parent->sum))
		group_propagate(group->parent);
}

/*
 * What a task's weight in a group is worth on the host. A vCPU can use one CPU at most, so its part
 * beside its siblings need be no larger than that. If they are all content, each would otherwise
 * count on what the others leave, and outrank its equals in narrower VMs.
 */
SUBPROG __u64 group_flatten(__u32 id, const struct task_load *load NONNULL, __u64 siblings_usage)
{
	const __u64 largest_part = ((__u64)ONE << PART_SHIFT) / (ONE + siblings_usage);
	__u64 part = 1 << PART_SHIFT, weight = load->own_weight;
	__u32 level;

	for_range(level, 0, MAX_DEPTH) {
		const struct group *group = env_group(id);

		if (!group)
			break;
		part = part * weight / greater(greater(group->sum.weight, weight), 1);
		if (group->sum.usage > load->shown.usage + siblings_usage / 2 + ONE / 4)
			part = lesser(part, largest_part);
		weight = group_weight(group);
		id = group->parent;
	}
	return greater((part * weight >> (PART_SHIFT - WEIGHT_SHIFT)) / ONE, MIN_WEIGHT);
}
