/* SPDX-License-Identifier: GPL-2.0-only */
/* Which tasks run out of turn, and for how long. All of it is charged like any other run. */
#pragma once

#include "sched/vtime.h"

/* A wake-up that is usually over within this is short, and is served for so long. */
#define SHORT_NS (500 * USEC)
/* A device's interrupt begins a request, which the guest's IPIs pass on for this long. */
#define REQUEST_NS (2 * MSEC)
/* For a vCPU that computes, and so will not tell us when it has dealt with an interrupt. */
#define MOMENT_NS (250 * USEC)
/* A VM, or a task of the host, may interrupt gangs for one part in this many of the time. */
#define CUT_IN_PART 16
#define CUT_IN_SAVED_NS (CUT_IN_PART * 2 * MSEC)
/* A task streams if it keeps waking more often than this. */
#define PACE_NS (2 * SHORT_NS)
#define PACE_SAVED_NS (8 * PACE_NS)

INLINE __u64 *cut_in_account(struct task *t)
{
	struct vm *vm = vm_of(t);

	return vm ? &vm->cut_in_at : &t->urgency.cut_in_at;
}

INLINE void make_urgent(struct task *t, enum class class, __u64 ns)
{
	t->urgency.class = class;
	t->urgency.urgent_ns = ns;
}

INLINE enum class urgent_class(struct task *t, __u64 now) {
	return *cut_in_account(t) < now + CUT_IN_SAVED_NS ? CUTS_IN : PROMPT;
}

INLINE bool interrupts_gang(const struct task *t, const struct cpu *c)
{
	return t->urgency.class == CUTS_IN && c->owner && c->owner != t->facts.vm;
}

/* A request counts half: somebody is known to wait for it. */
INLINE void charge_cut_in(struct task *t, __u64 ran_ns, __u64 now)
{
	__u64 *account = cut_in_account(t);

	*account = greater(*account, now) + lesser(ran_ns, REQUEST_NS) * CUT_IN_PART /
						    (now < t->urgency.request_until ? 2 : 1);
}

INLINE bool may_be_urgent(const struct task *t)
{
	return !t->facts.batch && !t->facts.background && t->facts.vm_class != CLASS_THROUGHPUT;
}

/* Notes a wake-up, or an interrupt that stands for one. */
INLINE void pace(struct task *t, __u64 now)
{
	t->urgency.paced_at =
		lesser(greater(t->urgency.paced_at, now - PACE_SAVED_NS), now) + PACE_NS;
	t->urgency.streams = t->urgency.paced_at > now;
}

/*
 * A VM that is left out of the mechanisms wakes as the host's own tasks do. A kernel thread does
 * all kinds of work for others, so its last runs say nothing of its next.
 */
INLINE void classify_waker(struct task *t, __u64 now)
{
	const bool is_short = t->facts.is_kthread ||
			      lesser(t->fair.bursts_ns[0], t->fair.bursts_ns[1]) < SHORT_NS;

	if (!may_be_urgent(t))
		return;
	if (now < t->urgency.request_until && !is_spent(t))
		make_urgent(t, urgent_class(t, now), REQUEST_NS);
	else if ((t->facts.vm_class == CLASS_LATENCY ||
		  (is_short && (!t->facts.mechanisms || enabled(t, MECHANISM_IO)))) &&
		 is_eligible(t))
		make_urgent(t, t->place.planned ? PROMPT : urgent_class(t, now), SHORT_NS);
}

/* For a vCPU that is awake. Returns whether it may have the rest of its moment. */
INLINE bool classify_interrupted(struct task *t, __u64 now)
{
	if (t->urgency.class != FILLER ||
	    now + MOMENT_NS / 4 > t->urgency.interrupted_at + MOMENT_NS || is_spent(t))
		return false;
	make_urgent(t, urgent_class(t, now),
		    lesser(t->urgency.interrupted_at + MOMENT_NS - now, MOMENT_NS));
	return true;
}

/*
 * The rule that keeps batching: a task that has just got a CPU keeps it for a short while against
 * tasks that stream. Work piles up meanwhile, and they do it in one go.
 */
INLINE __u64 may_preempt_at(const struct task *t, const struct cpu *c, __u64 now)
{
	if (c->owner && c->owner == gang_of(t))
		return 0;
	/* One that polls is about to make way, and would otherwise have to run again to do so. */
	if (now < c->polls_until)
		return now + SHORT_NS / 8;
	return t->urgency.streams ? c->switched_at + SHORT_NS : 0;
}
