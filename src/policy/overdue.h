/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Bounds on waiting. Max-min shares alone may give a task nothing, as when it is pinned beside a
 * rival that can never catch up; and a newcomer, having no usage, would win for half a second.
 */
#pragma once

#include "policy/contest.h"

/* Why a task runs although it lost, in rising order of urgency. */
enum need {
	NEED_NONE,
	NEED_RELIEF,  /* from a small budget that each CPU has */
	NEED_SUDDEN,  /* its share has collapsed */
	NEED_STARVED, /* the bound that holds for every task */
};

#define RELIEF_DIVISOR 40
#define RELIEF_AFTER_NS (50 * MSEC)
#define SUDDEN_AFTER_NS (6 * TURN_NS)
#define SUDDEN_WITHIN_NS (200 * MSEC)
#define STARVED_AFTER_NS SECOND

/* A CPU's relief budget is the time up to which it has been spent; TURN_NS can be saved up. */
POLICY bool relief_is_available(__u64 spent_until, __u64 now)
{
	return spent_until <= now;
}

POLICY __u64 relief_spend(__u64 spent_until, __u64 ran_ns, __u64 now)
{
	return greater(spent_until, excess(now, TURN_NS * RELIEF_DIVISOR)) +
	       ran_ns * RELIEF_DIVISOR;
}

/* Where a fair round takes seconds, calling every task starved would make the queue a FIFO. */
POLICY __u64 starved_after(__u32 nr_waiting)
{
	return STARVED_AFTER_NS + lesser(2 * TURN_NS * nr_waiting, 9 * SECOND);
}

POLICY enum need need_of(const struct contender *task, __u32 nr_waiting, bool can_relieve,
			 __u64 now)
{
	__u64 waited_ns = excess(now, task->waiting_since);

	if (waited_ns > starved_after(nr_waiting))
		return NEED_STARVED;
	if (task->background)
		return NEED_NONE;
	if (waited_ns > SUDDEN_AFTER_NS) {
		__u64 patience_ns =
			SUDDEN_AFTER_NS + 3 * turn_habitual_wait(task->claim.usage, now);

		if (patience_ns < SUDDEN_WITHIN_NS && waited_ns > patience_ns)
			return NEED_SUDDEN;
	}
	if (can_relieve && (waited_ns > RELIEF_AFTER_NS ||
			    (task->just_woken && usage_is_light(task->claim.usage, now))))
		return NEED_RELIEF;
	return NEED_NONE;
}

/* A task that has been running all along is behind for want of more threads, not from idling. */
POLICY bool credit_is_from_idling(const struct claim *holder, __u64 now)
{
	return usage_value(holder->usage, now) < usage_worth(USAGE_MEMORY_NS / 2, now);
}

/*
 * The task that caused a sudden need forfeits its credit: its usage rises to just under its
 * victim's level. Returns the least value that the holder may now have.
 */
POLICY __u64 credit_forfeited_value(const struct match *victim_against_holder)
{
	const struct standing *victim = &victim_against_holder->challenger;
	__u64 level = victim->value * victim_against_holder->holder.weight / victim->weight;

	/* With extreme weights the level is one that no host could reach. */
	return lesser(level - level / 1024 * WINDOW_LEAD, MAX_CPUS * USAGE_MEMORY_NS);
}
