/* SPDX-License-Identifier: GPL-2.0-only */
/* The planner's binary heap of bidders, with the lowest key on top. */
#pragma once

#include "sched/lookup.h"

#define HEAP_LEVELS 10

INLINE struct bidder *heap_at(struct plan *plan, __u32 index)
{
	return &plan->heap[bounded(index, MAX_MEMBERS)];
}

SUBPROG int heap_push(struct plan *plan NONNULL, __s64 key, __u32 gang, __u32 member)
{
	plan->heap_at = plan->heap_size++;
	for (int level = 0; level < HEAP_LEVELS; level++) {
		const __u32 at = READ_ONCE(plan->heap_at);

		if (!at || heap_at(plan, (at - 1) / 2)->key <= key)
			break;
		*heap_at(plan, at) = *heap_at(plan, (at - 1) / 2);
		plan->heap_at = (at - 1) / 2;
	}
	*heap_at(plan, plan->heap_at) = (struct bidder){ key, gang, member };
	return 0;
}

/* Takes the top away. */
SUBPROG int heap_pop(struct plan *plan NONNULL)
{
	const struct bidder last = *heap_at(plan, --plan->heap_size);

	plan->heap_at = 0;
	for (int level = 0; level < HEAP_LEVELS; level++) {
		const __u32 at = READ_ONCE(plan->heap_at);
		__u32 child = 2 * at + 1;

		child += child + 1 < plan->heap_size &&
			 heap_at(plan, child + 1)->key < heap_at(plan, child)->key;
		if (child >= plan->heap_size || last.key <= heap_at(plan, child)->key)
			break;
		*heap_at(plan, at) = *heap_at(plan, child);
		plan->heap_at = child;
	}
	*heap_at(plan, plan->heap_at) = last;
	return 0;
}
