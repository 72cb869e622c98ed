/* SPDX-License-Identifier: GPL-2.0-only */
/* Which tasks run out of turn, and for how long. All of it is charged like any other run. */
#pragma once

#include "sched/fair.h"
#include "sched/reserve.h"

/* What is left of a class below this is not worth an alarm. */
#define URGENCY_SLACK_NS (50 * USEC)

INLINE void urgency_set(struct task *t, enum rank_class class, __u64 ns)
{
	t->urgency.class = class;
	t->urgency.left_ns = ns;
}

/* For a task that waits, from anywhere. It takes the class on when it runs. */
INLINE void urgency_ask(struct task *t, enum rank_class class, __u64 ns, __u64 now)
{
	t->asked.class = class;
	t->asked.urgent_ns = ns;
	t->asked.urgent_at = now;
}

INLINE bool urgency_is_asked(const struct task *t)
{
	return t->place.is_waiting && t->asked.urgent_at >= t->place.since &&
	       t->asked.class < t->urgency.class;
}

INLINE enum rank_class urgency_class(const struct task *t)
{
	return (enum rank_class)(urgency_is_asked(t) ? t->asked.class : t->urgency.class);
}

/* Before a task's wait ends. */
INLINE void urgency_accept(struct task *t)
{
	if (!urgency_is_asked(t))
		return;
	urgency_set(t, (enum rank_class)t->asked.class, t->asked.urgent_ns);
	t->asked.urgent_at = 0;
}

INLINE bool urgency_is_possible(const struct task *t)
{
	return !t->facts.batch && !t->facts.background && !t->spare.is_on &&
	       t->facts.vm_class != CLASS_THROUGHPUT;
}

/* A VM has one budget for interrupting gangs, and so has each task of the host. */
INLINE __u64 *urgency_budget(struct task *t)
{
	struct vm *vm = vm_of(t);

	return vm ? &vm->cut_in_at : &t->urgency.cut_in_at;
}

INLINE enum rank_class urgency_within_budget(struct task *t, __u64 now)
{
	return *urgency_budget(t) < now + CUT_IN_SAVED_NS ? CUTS_IN : PROMPT;
}

INLINE bool urgency_interrupts_gang(const struct task *t, const struct cpu *c)
{
	return t->urgency.class <= LIGHT && t->urgency.class != OVERDUE && c->orders.owner &&
	       c->orders.owner != t->facts.vm;
}

/* A light task needs no budget: its share is its limit. */
INLINE void urgency_note_interruption(struct task *t, bool interrupts)
{
	t->urgency.spends_budget |= interrupts && !t->urgency.is_light;
}

/*
 * Notes a wake-up, or an interrupt that stands for one, by how soon it follows the last run. A long
 * run is a batch already, and counts as a gap.
 */
INLINE void urgency_pace(struct task *t, __u64 now)
{
	const __s64 gap_ns =
		(__s64)(excess(now, t->place.last_ran_at) + excess(t->fair.bursts_ns[0], SHORT_NS));

	t->asked.haste_ns =
		most(least(t->asked.haste_ns, STREAM_GAP_NS) + (__s64)STREAM_GAP_NS - gap_ns,
		     -(__s64)(STREAM_GAPS * STREAM_GAP_NS));
	/* A vCPU has been sold its floor without steal, and batching would be steal. */
	if (t->facts.reserve && t->facts.is_vcpu && reserve_covers(t, now))
		t->asked.haste_ns = 0;
}

INLINE bool urgency_streams(const struct task *t)
{
	return t->asked.haste_ns > 0;
}

INLINE void urgency_wake(struct task *t, __u64 now)
{
	t->urgency.follows = t->urgency.is_light = false;
	urgency_pace(t, now);
}

/*
 * The rule that keeps batches: a task that streams waits behind the task that has handed it work.
 * A waker that wants an answer sleeps at once, and leaves its CPU. One that goes on piles up work
 * until the slot ends. @is_sync is the kernel's word for a handover, as through a socket. Within a
 * cgroup that is enough by itself. A VM's devices and vCPUs hand over without it.
 */
INLINE void urgency_choose_to_follow(struct task *t, __u32 waker_cpu, bool is_sync)
{
	const struct cpu_shown *waker = &env_cpu(waker_cpu)->shown;
	const bool is_kin = waker->kin == kin_of(t);
	bool follows;

	if (t->facts.vm)
		follows = is_kin && urgency_streams(t) && enabled(t, MECHANISM_IO) &&
			  !(t->facts.is_vcpu && waker->vm);
	else /* A vCPU hands a stranger nothing: that is an interrupt which came on top of it. */
		follows = is_sync && (is_kin || (waker->kin && !waker->vm && urgency_streams(t) &&
						 !t->facts.reserve));
	t->urgency.follows = follows && may_run_on(t, waker_cpu);
}

INLINE bool urgency_follows(const struct task *t)
{
	return t->urgency.follows && t->place.has_woken;
}

/*
 * For a task that has woken and found no CPU idle. A VM that is left out of the mechanisms wakes
 * as the host's own tasks do. A kernel thread does all kinds of work for others, so its last runs
 * say nothing of its next.
 */
INLINE void urgency_classify(struct task *t, bool is_light, __u64 now)
{
	const bool has_io = !t->facts.mechanisms || enabled(t, MECHANISM_IO);
	const bool is_short =
		t->facts.vm_class == CLASS_LATENCY ||
		(has_io && (t->facts.is_kthread ||
			    lesser(t->fair.bursts_ns[0], t->fair.bursts_ns[1]) < SHORT_NS));
	const bool has_request = now < t->asked.request_until && !fair_is_spent(t);

	if (!urgency_is_possible(t) || !(has_request || fair_is_eligible(t)))
		return;
	t->urgency.is_light = is_light && has_io;
	if (t->urgency.is_light && !has_request && !is_short)
		urgency_set(t, LIGHT, LIGHT_NS);
	else if (t->urgency.is_light)
		urgency_set(t, CUTS_IN, has_request ? REQUEST_NS : SHORT_NS);
	else if (has_request)
		urgency_set(t, urgency_within_budget(t, now), REQUEST_NS);
	else if (is_short)
		urgency_set(t, t->place.is_planned ? PROMPT : urgency_within_budget(t, now),
			    SHORT_NS);
}

/* What a vCPU that is awake has left of the moment after a request's interrupt, or 0. */
INLINE __u64 urgency_moment_ns(const struct task *t, __u64 now)
{
	const __u64 left_ns = excess(t->asked.interrupted_at + MOMENT_NS, now);

	return urgency_class(t) == FILLER && left_ns > URGENCY_SLACK_NS && !fair_is_spent(t)
		       ? lesser(left_ns, MOMENT_NS)
		       : 0;
}

/* A request counts half towards the budget: somebody is known to wait for it. */
INLINE void urgency_charge(struct task *t, __u64 ran_ns, __u64 now)
{
	if (t->urgency.class == FILLER)
		return;
	if (t->urgency.spends_budget) {
		__u64 *budget = urgency_budget(t);

		*budget = greater(*budget, now) + lesser(ran_ns, t->urgency.left_ns) * CUT_IN_PART /
							  (now < t->asked.request_until ? 2 : 1);
	}
	t->urgency.left_ns = excess(t->urgency.left_ns, ran_ns);
	if (t->urgency.left_ns >= URGENCY_SLACK_NS)
		return;
	t->urgency.is_light &= t->fair.awake_ns + URGENCY_SLACK_NS < LIGHT_NS;
	urgency_set(t, t->urgency.is_light ? LIGHT : FILLER, excess(LIGHT_NS, t->fair.awake_ns));
	t->urgency.spends_budget = false;
}

INLINE void urgency_end(struct task *t)
{
	urgency_set(t, FILLER, 0);
	t->urgency.spends_budget = false;
}

/*
 * A task that streams may have no waker to wait behind, as when a network card wakes it. It then
 * lets a task that has just got a CPU keep that for a short while.
 */
INLINE __u64 urgency_may_preempt_at(const struct task *t, const struct cpu *c, __u64 now)
{
	if (c->orders.owner && c->orders.owner == gang_of(t))
		return 0;
	/* One that polls is about to make way, and would otherwise have to run again to do so. */
	if (now < c->shown.polls_until)
		return now + URGENCY_SLACK_NS;
	return urgency_streams(t) ? c->shown.switched_at + SHORT_NS : 0;
}
