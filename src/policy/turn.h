/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns: how long a task runs before its CPU chooses again, and where it queues afterwards. */
#pragma once

#include "policy/usage.h"

/* Long enough to pay for refilling caches; short enough that a guest's timers stay useful. */
#define TURN_NS (4 * MSEC)
/* Time to answer or to unlock: for a starved task, and a boosted one outside its VM's window. */
#define SHORT_TURN_NS (500 * USEC)
/* Accounts and balancing lag by this much at most while a task runs alone. */
#define SOLO_MAX_NS (4 * TURN_NS)

/* A CPU compares this many tasks from the head of its queue. */
#define QUEUE_WINDOW 6
/* No task is queued ahead of one that has waited for twice this. */
#define QUEUE_AGE_NS (2 * SECOND)

/*
 * Turns end at a timer tick, which needs no interrupt of our own. All CPUs tick at multiples of
 * tick_ns, so they choose at the same moments. turn_us is the length asked for, or 0.
 * A turn lasts at least a quarter of that, or of TURN_NS if that is less.
 */
POLICY __u64 turn_end(__u16 turn_us, __u64 now, __u64 tick_ns)
{
	__u64 turn_ns = turn_us ? turn_us * USEC : TURN_NS;
	__u64 earliest = now + greater(lesser(turn_ns, TURN_NS) / 4, excess(turn_ns, tick_ns));

	return earliest + tick_ns - earliest % tick_ns;
}

/*
 * How much higher an account stands in the middle of a long turn than of a usual one. A vCPU's
 * siblings take theirs at the same time, so the VM's value grows in proportion to the vCPU's own.
 */
POLICY __u64 turn_overhang(__u16 turn_us, __u64 own_usage, __u64 value, __u64 now)
{
	__u64 extra = usage_worth(excess(turn_us * USEC, TURN_NS) / 2, now);

	if (!extra)
		return 0;
	return value * (1024 * extra / greater(usage_value(own_usage, now), USAGE_MEMORY_NS / 16)) /
	       1024;
}

/* A long turn is run in parts of the usual length, so that accounts, quotas and hints keep up. */
POLICY __u64 turn_part_end(__u64 end, __u64 now, __u64 tick_ns)
{
	return lesser(end, turn_end(0, now, tick_ns));
}

/* The kernel's slice for that: it must have run out by the tick, whatever interrupts took. */
POLICY __u64 turn_slice(__u64 end, __u64 now, __u64 tick_ns)
{
	return greater(excess(end, now + tick_ns / 2), 20 * USEC);
}

/*
 * How long a task that nobody waits for may go on unwatched, after it has run for ran_ns. That
 * grows by degrees, so that the clock speed and the task's place are settled first.
 */
POLICY __u64 turn_solo_ns(__u64 ran_ns)
{
	return ran_ns > TURN_NS ? lesser(ran_ns, SOLO_MAX_NS) : 0;
}

/* How long a task with this usage has been waiting between turns, if it always wanted to run. */
POLICY __u64 turn_habitual_wait(__u64 usage, __u64 now)
{
	__u64 value = usage_value(usage, now);

	return TURN_NS * excess(usage_worth(USAGE_MEMORY_NS, now), value) / (value + 1);
}

/*
 * The key that orders a queue longer than the window, whose last task has edge_key. It only has
 * to bring a task into the window in time: one that is used to a large share, or is far behind
 * the running task, goes straight there. lag_permille is its virtual time over that task's.
 */
POLICY __u64 turn_queue_key(__u64 usage, __u64 lag_permille, __u32 nr_waiting, __u64 edge_key,
			    __u64 now)
{
	__u64 round_ns = lesser(nr_waiting * TURN_NS, QUEUE_AGE_NS);
	__u64 wait_ns = lesser(round_ns * lag_permille / 1000, turn_habitual_wait(usage, now));

	if (lag_permille < 250 || wait_ns < QUEUE_WINDOW * TURN_NS / 2)
		return greater(edge_key, excess(now, QUEUE_AGE_NS)) - 1;
	return greater(edge_key, now + wait_ns);
}
