/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fairness through the cgroup tree. Two tasks are compared where their paths part, by the
 * host-wide usage and weight of the two branches. Below its cgroup, a VM's threads form one more
 * branch, so that more vCPUs buy no larger share even where VMs share a cgroup.
 */
#pragma once

#include "policy/usage.h"

#define WEIGHT_DEFAULT 1024 /* nice 0, cpu.weight 100 */

struct claim {
	__u16 path[MAX_DEPTH]; /* cgroup ids from below the root down; then zeros */
	__u64 vm;	       /* 0 for a task outside any VM */
	__u64 usage;	       /* the task's own */
	__u32 weight;	       /* the task's own, from its nice level */
	__u32 tid;
};

_Static_assert(sizeof(struct claim) == 56, "no implicit padding");

/* One side of a comparison: that of a cgroup, a VM or a task. */
struct standing {
	__u64 value; /* from usage_value() */
	__u64 weight;
};

/* The first level at which two paths differ; MAX_DEPTH for tasks of one cgroup. */
POLICY __u32 claims_part_at(const struct claim *a, const struct claim *b)
{
	for (__u32 level = 0; level < MAX_DEPTH; level++) {
		if (a->path[level] != b->path[level])
			return level;
		if (!a->path[level])
			break;
	}
	return MAX_DEPTH;
}

/* The cgroup that stands for a task at a level; 0 if its VM does, or the task itself. */
POLICY __u32 claim_group_at(const struct claim *claim, __u32 level)
{
	return level < MAX_DEPTH ? claim->path[level & (MAX_DEPTH - 1)] : 0;
}

POLICY bool claims_share_vm(const struct claim *a, const struct claim *b)
{
	return a->vm && a->vm == b->vm;
}

/* Whether, failing a cgroup, its VM stands for a task. */
POLICY bool claim_rests_on_vm(const struct claim *claim, const struct claim *rival)
{
	return claim->vm && claim->vm != rival->vm;
}

POLICY bool standing_is_behind(struct standing a, struct standing b)
{
	return a.value * b.weight < b.value * a.weight;
}

/* cpu.idle, cpu.weight 1, SCHED_IDLE and nice 19: work that has asked to be served last. */
POLICY bool weight_is_background(__u64 weight)
{
	return weight <= WEIGHT_DEFAULT / 100;
}
