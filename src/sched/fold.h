/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A gang that has fewer CPUs than busy vCPUs is folded: its vCPUs take short turns on what it has.
 * A spinner need not exit, so nothing else might tell us that it waits for a sibling.
 */
#pragma once

#include "sched/boost.h"

INLINE bool fold_is_on(const struct task *t, const struct cpu *c)
{
	if (c->orders.owner && c->orders.owner == gang_of(t))
		return c->orders.is_folded;
	return t->place.is_planned && !t->place.is_whole;
}

/* Lets a sibling challenge the longest waiter so far. Returns the next id to look from, or 0. */
SUBPROG __u32 fold_weigh(struct suspect *best NONNULL, const struct task *t NONNULL,
			 struct vm *vm NONNULL, __u32 from, __u64 now)
{
	const __u32 id = siblings_next(vm, from);
	const struct task *sibling =
		id < MAX_VCPU_IDS ? siblings_if_waiting(vm, t->facts.vm, id) : NULL;

	if (sibling && sibling->place.since < best->since &&
	    distance_between(sibling->place.cpu, t->place.cpu) < DISTANCE_CACHE &&
	    may_run_on(sibling, t->place.cpu) && !boost_is_under_way(sibling, now) &&
	    boost_is_worth_a_turn(sibling, t->place.cpu, now)) {
		best->since = sibling->place.since;
		best->tid = sibling->tid;
	}
	return id < MAX_VCPU_IDS ? id + 1 : 0;
}

/* Hands the CPU to the longest waiter among MAX_SIBLINGS_SEEN, if a turn is over. */
SUBPROG int fold_end_turn(struct task *t NONNULL, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);
	struct suspect best = { .since = now };
	struct task *next;
	struct vm *vm;
	__u32 n;

	if (now + URGENCY_SLACK_NS < c->shown.switched_at + TURN_NS || c->asked.boosted)
		return 0;
	vm = vm_of(t);
	if (!vm)
		return 0;
	for_range(n, 0, MAX_SIBLINGS_SEEN) {
		t->spin.scan_cursor = fold_weigh(&best, t, vm, n ? t->spin.scan_cursor : 0, now);
		if (!t->spin.scan_cursor)
			break;
	}
	next = best.tid ? env_task(best.tid) : NULL;
	if (!next)
		return place_consult_plan(t, now);
	boost_propose(next, t->place.cpu, 0, now);
	boost_give_way(t);
	return 0;
}
