/* SPDX-License-Identifier: GPL-2.0-only */
/* What only a CPU that is choosing can do: move tasks between queues. Any in the domain does it. */
#pragma once

#include "sched/account.h"
#include "sched/place.h"
#include "sched/quota.h"
#include "sched/reserve.h"
#include "sched/weight.h"

#define SWEEP_EVERY_NS (125 * MSEC)
#define OVERDUE_RUN_NS (200 * USEC)

/*
 * The one starvation deadline. Shares alone can give a task nothing. It grows with the queue, so
 * that a crowd takes little by it, and stays well within the kernel's watchdog.
 */
INLINE __u64 deadline_ns(__u32 nr_queued)
{
	return lesser(2 * SECOND + nr_queued * 8 * MSEC, 10 * SECOND);
}

/* Promotes enough in each pass to get round the queue within 2 s. */
SUBPROG int sweep(__u32 cpu, __u64 now)
{
	const __u32 nr_queued = env_nr_queued(cpu);
	struct domain *d = env_domain(domain_of(cpu));
	struct cpu *c = env_cpu(cpu);
	struct task *t;

	d->nr_to_promote = 4 + nr_queued / 16;
	for_each_queued(t, cpu) {
		if (t->urgency.class != OVERDUE &&
		    excess(now, t->place.runnable_at) > deadline_ns(nr_queued)) {
			make_urgent(t, OVERDUE, OVERDUE_RUN_NS);
			env_requeue(cpu, c->clock - (1ULL << CLASS_SHIFT));
			if (!--d->nr_to_promote)
				break;
		}
	}
	return 0;
}

/* Inline, as kernels before 7.0 allow only eight frames. */
INLINE void resume(struct task *t, __u64 now)
{
	t->quota.may_draw = true;
	t->facts.stoppable = false;
	set_state(t, TASK_WAITING, now);
	t->place.slept_ns = 0;
	place_sleeper(t);
	weigh(t, now);
	prepay(t);
	note_arrears(t, now);
	consult_plan(t);
	requeue(t, now);
	announce(t, now);
}

/* All that are due go at once, and each gets a grant, so siblings resume together. */
SUBPROG int unthrottle(__u32 domain, __u64 now)
{
	struct task *t;

	for_each_queued(t, throttled_queue(domain)) {
		__u64 until;

		if (env_key() > now)
			break;
		env_refresh(now);
		until = throttled_until(t, now);
		if (until) {
			clear_core_for(t, env_own_cpu(), until);
			env_requeue(throttled_queue(domain), greater(until, now + 1));
			continue;
		}
		resume(t, now);
		env_requeue(t->place.cpu, key_of(t));
	}
	return 0;
}

INLINE void do_chores(__u32 domain, __u64 now)
{
	struct domain *d = env_domain(domain);
	const __u64 waiting = d->waiting;

	if (d->unthrottles && env_exchange(&d->unthrottles, 0))
		unthrottle(domain, now);
	if (!waiting && !d->timer_at)
		return;
	timer_ensure(domain, now);
	if (waiting && now >= d->sweep_at) {
		d->sweep_at = now + SWEEP_EVERY_NS / greater(count_bits(waiting), 1);
		d->sweep_cursor = next_bit(waiting, d->sweep_cursor + 1);
		sweep(cpu_at(domain, d->sweep_cursor), now);
	}
}
