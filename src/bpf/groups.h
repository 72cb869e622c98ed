/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows the cgroup tree by reading the kernel's own task groups, as their tasks run. That needs
 * no callbacks, which older kernels lack for quotas, and serves cgroup v1 and v2 alike.
 */
#pragma once

#include "bpf/notify.h"
#include "bpf/quota.h"

/* cgroup.max.depth is unlimited by default. Nobody nests this deep. */
#define MAX_ANCESTORS 1024

INLINE void quota_read(const struct task_group *tg, struct quota *ret)
{
	if (!bpf_core_field_exists(tg->cfs_bandwidth.quota) ||
	    tg->cfs_bandwidth.quota == RUNTIME_INF)
		return;
	ret->quota_ns = tg->cfs_bandwidth.quota;
	ret->period_ns = tg->cfs_bandwidth.period;
	ret->burst_ns = tg->cfs_bandwidth.burst;
}

/* A walk from a task's group up to the root. */
struct ascent {
	__u64 task_group;
	__u16 path[MAX_DEPTH];
	__u16 capped;
	__u8 depth;
	bool background;
};

/* Brings a group up to date, and puts it at the front of the path. */
INLINE void ascent_visit(struct ascent *ascent, const struct task_group *tg, __u64 now)
{
	/* cpu.idle shows here as the lowest weight. */
	__u64 weight = greater(tg->shares >> SCHED_LOAD_SHIFT, 1);
	__u16 *path = ascent->path;
	struct quota quota = {};
	__u32 id = tg->css.id;
	struct group *group = group_of(id);

	/* Past a limit, tasks count as members of the nearest ancestor that fits. */
	if (!group || path[MAX_DEPTH - 1])
		notify_overflow(OVERFLOW_GROUPS);
	if (!group)
		return;

	if (group->serial != tg->css.serial_nr) {
		if (group->serial)
			bpf_map_delete_elem(&meters, &id);
		*group = (struct group){ .serial = tg->css.serial_nr, .weight = weight };
	}
	if (group->weight != weight)
		group->weight = weight;
	quota_read(tg, &quota);
	if (!quota_equals(&quota, &group->quota) &&
	    (!quota.quota_ns || meter_configure(id, &quota, tg->css.cgroup->kn->id, now))) {
		group->quota = quota;
		group->closed_until = 0;
	}

	for (int level = MAX_DEPTH - 1; level > 0; level--)
		path[level] = path[level - 1];
	path[0] = id;
	ascent->depth = lesser(ascent->depth + 1, MAX_DEPTH);
	ascent->capped = ascent->capped << 1 | !!group->quota.quota_ns;
	ascent->background |= weight_is_background(weight);
}

/* Returns false at the root. An autogroup, which has no id, counts as the root. */
SUBPROG bool ascent_step(struct ascent *ascent __arg_nonnull, __u64 now)
{
	const struct task_group *tg = bpf_core_cast((void *)ascent->task_group, struct task_group);

	if (!tg->parent || !tg->css.id)
		return false;
	ascent_visit(ascent, tg, now);
	ascent->task_group = (__u64)tg->parent;
	return true;
}

/* Not while the task is metered. t->task_group must be fresh from the task. */
SUBPROG int path_rebuild(struct task *t __arg_nonnull, __u64 now)
{
	struct ascent ascent = { .task_group = t->task_group };

	bpf_repeat(MAX_ANCESTORS) {
		if (!ascent_step(&ascent, now))
			break;
	}
	__builtin_memcpy(t->self.claim.path, ascent.path, sizeof(ascent.path));
	t->capped = ascent.capped;
	t->depth = ascent.depth;
	t->self.background = ascent.background || weight_is_background(t->self.claim.weight);
	return 0;
}
