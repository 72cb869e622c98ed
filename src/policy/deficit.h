/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Comparing two tasks where their paths part ignores everything below. A task that is owed more
 * than its relatives would then run only while their common branch is behind, as they do. So each
 * cgroup keeps the highest virtual time among its children, and a task whose branch is well short
 * of that carries the deficit into its contests with other branches.
 */
#pragma once

#include "policy/claim.h"

/* Deficits are in 1024ths. Below the first they are noise; the second bounds their effect. */
#define DEFICIT_IGNORED 8
#define DEFICIT_MAX 25

/* A child's virtual time, in a form that fades as usage does. */
POLICY __u64 deficit_mark(struct standing child)
{
	return lesser(child.value * WEIGHT_DEFAULT / child.weight, 4 * MAX_CPUS * USAGE_MEMORY_NS);
}

POLICY __u32 deficit_below(__u64 mark, __u64 high_mark)
{
	return lesser(excess(excess(high_mark, mark) * 1024 / (high_mark + 1), DEFICIT_IGNORED),
		      DEFICIT_MAX);
}

/* Raises the parent's high mark if need be, and returns the child's deficit. */
POLICY __u32 deficit_update(__u64 *high_mark, struct standing child, __u64 now)
{
	__u64 mark = deficit_mark(child), high = usage_value(*high_mark, now);

	/* What a tiny weight gets is mostly left over, and no measure of what others are owed. */
	if (mark > high && child.weight >= WEIGHT_DEFAULT / 16)
		*high_mark = usage_from_value(mark, now);
	return deficit_below(mark, high);
}
