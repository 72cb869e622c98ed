/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What goes into the run queues. Each CPU has one, so that the kernel's count of runnable tasks
 * stays true for halt polling and yield_to(). Only a CPU that is choosing can move a queued task.
 */
#pragma once

#include "sched/quota.h"
#include "sched/wake.h"

/*
 * The one starvation deadline, since shares alone can give a task nothing. It grows with the queue,
 * so that a crowd takes little by it, and stays well within the kernel's watchdog.
 */
#define OVERDUE_MIN_NS (2 * SECOND)
#define OVERDUE_PER_TASK_NS (2 * SLOT_NS)
#define OVERDUE_MAX_NS (10 * SECOND)
#define OVERDUE_RUN_NS (200 * USEC)
/* A task that has waited for this long may have missed a change of its weight. */
#define REVIEW_AFTER_SLOTS 4
/* A review walks the whole queue, and so comes a slot later for each so many tasks. */
#define REVIEW_TASKS_PER_SLOT 32
#define REVIEW_MAX_SLOTS 32

/* What keeps a task that is being queued from its CPU, for a trace. */
INLINE enum rule queue_rule(const struct task *t NONNULL, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);
	const __s64 rival = rank_of_running(t->place.cpu, now);

	if (urgency_follows(t))
		return RULE_FOLLOWS;
	if (c->shown.tid && wake_preempts(t, t->place.cpu, now))
		return t->place.has_woken && now < urgency_may_preempt_at(t, c, now)
			       ? RULE_BATCHING
			       : RULE_ABOUT_TO_RUN;
	if (cores_clash_rank(t, t->place.cpu) < rival)
		return RULE_CORE;
	if (!c->shown.tid)
		return RULE_VACANT;
	if (wake_comer(t) == COMES_MEEK)
		return RULE_MEEK;
	return rank_rule_of_defeat(t, rank_of(t, c->orders.owner, now), rival);
}

/* Whether a busy CPU may fetch it. To take one from behind its waker would end a batch. */
INLINE bool queue_is_on_offer(const struct task *t)
{
	return can_move(t) && !urgency_follows(t);
}

/* Whether a task should not have had to wait: its gang has CPUs, or it is urgent or at the clock.
 */
INLINE bool queue_is_pressing(const struct task *t, __s64 rank)
{
	return t->place.is_planned || !rank_is_greedy(rank, t->place.cpu);
}

/* Tells the domain that a task waits. In a steady state none of this writes a shared line. */
INLINE void queue_tell_domain(const struct task *t, bool is_pressing, __u64 now)
{
	struct domain *d = env_domain(t->place.domain);
	const __u64 bit = index_bit(t->place.cpu), own = bitmap_bit(t->place.domain);
	const __u64 wanted = can_move(t) ? t->place.allowed | bit : bit;

	ensure_bits(&d->wanted, wanted);
	contend_for(d, wanted, now);
	ensure_bits(&env_host()->has_waiting, own);
	if (can_move(t)) {
		ensure_bits(&d->waiting, bit);
		ensure_bits(&d->pressing, is_pressing ? bit : 0);
	}
	if (LAYOUT.nr_domains > 1 && can_move(t) && t->place.domains != own) {
		ensure_bits(&d->exports, t->place.domains & ~own);
		ensure_bits(&env_host()->has_exports, own);
	}
	timer_ensure(t->place.cpu, now);
}

/* Notes a task that is going into its CPU's run queue. */
SUBPROG int queue_announce(const struct task *t NONNULL, __u64 now)
{
	const __u32 cpu = t->place.cpu;
	const __s64 rank = rank_of(t, 0, now);
	struct cpu *c = env_cpu(cpu);

	trace(TRACE_QUEUED, t->tid, cpu, queue_rule(t, now), c->shown.tid);
	if (queue_is_on_offer(t))
		c->asked.offer = least(c->asked.offer, rank);
	c->asked.waiting_vms |= scatter_bit(t);
	if (t->place.is_planned)
		c->asked.offered_vm = t->facts.vm;
	if (!c->shown.tid)
		wake_cpu(cpu);
	else if (LAYOUT.has_nohz_full && c->shown.is_tickless)
		env_preempt(cpu);
	else if (c->shown.vm && c->shown.vm == gang_of(t))
		timer_choose_by(cpu, now + TURN_NS, now);
	queue_tell_domain(t,
			  queue_is_on_offer(t) && !show_is_worth_waiting(cpu, rank, now) &&
				  queue_is_pressing(t, rank),
			  now);
	return 0;
}

/* Whether it might wait unseen behind a crowd that has fewer CPUs to choose from. */
INLINE bool queue_is_crowded_for(const struct task *t)
{
	const __u64 crowded = env_domain(t->place.domain)->crowded;

	return crowded & index_bit(t->place.cpu) && t->place.allowed & ~crowded;
}

/* Whether a task that has lost its CPU should look for another that is not idle. */
INLINE bool queue_is_wrong_for(const struct task *t, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);

	if (t->place.destination != t->place.domain || idle_is_taken(t->place.cpu, now) ||
	    queue_is_crowded_for(t))
		return true;
	if (t->place.is_planned)
		return c->orders.owner != t->facts.vm || c->shown.vm != t->facts.vm;
	return (scatter_bit(t) && c->shown.vm == t->facts.vm) ||
	       c->asked.waiting_vms & scatter_bit(t) ||
	       (c->shown.tid != c->orders.chosen &&
		rank_class(rank_of_running(t->place.cpu, now)) != PLANNED) ||
	       !rank_is_greedy(rank_of(t, 0, now), t->place.cpu);
}

/* For a runnable task that has no CPU. It stays in its own queue unless it gains by another. */
SUBPROG int queue_choose(struct task *t NONNULL, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);
	const bool is_forwarded = c->orders.leaver == t->tid && may_run_on(t, c->orders.forward);
	__u32 cpu = c->orders.forward;

	if (!is_forwarded) {
		if (show_is_brief(c, now) || !can_move(t))
			return 0;
		cpu = place_is_leaving(t, now) ? NO_CPU : idle_claim_best(t, t->place.cpu, now);
		if (cpu == NO_CPU &&
		    !show_is_worth_waiting(t->place.cpu, rank_of(t, 0, now), now) &&
		    queue_is_wrong_for(t, now))
			cpu = wake_find_cpu(t, t->place.cpu, now);
		if (cpu == NO_CPU || cpu == t->place.cpu)
			return 0;
	}
	place_on(t, cpu);
	if (is_forwarded || wake_preempts(t, cpu, now))
		env_preempt(cpu);
	return 0;
}

/*
 * Returns the class of a task that may be anywhere in its queue, which may now be a higher one.
 * Only the holder of a task's lock may move it, so one that has to go runs for a moment first.
 */
SUBPROG enum rank_class queue_reclassify(struct task *t NONNULL, __u32 nr_queued,
					 bool has_new_weight, __u64 now)
{
	const __u64 limit_ns =
		lesser(OVERDUE_MIN_NS + nr_queued * OVERDUE_PER_TASK_NS, OVERDUE_MAX_NS);

	if (urgency_class(t) != OVERDUE && (has_new_weight || place_stalled_ns(t, now) > limit_ns))
		urgency_ask(t, OVERDUE, OVERDUE_RUN_NS, now);
	else if (place_is_leaving(t, now) ||
		 (queue_is_crowded_for(t) && now > t->place.since + REVIEW_AFTER_SLOTS * SLOT_NS))
		urgency_ask(t, OVERDUE, URGENCY_SLACK_NS, now);
	return rank_own_class(t, now);
}

/*
 * Looks after the tasks that no plan reaches: those that starve, that have a new weight, or whose
 * reservation has come due. It is the one walk over a whole queue, and REVIEW_TASKS_PER_SLOT bounds
 * its cost. It promotes enough in each pass to get round the queue within OVERDUE_MIN_NS.
 */
SUBPROG int queue_review(__u32 cpu, __u64 now)
{
	const __u32 nr_queued = env_nr_queued(cpu);
	struct cpu *c = env_cpu(cpu);
	struct task *t;

	c->own.nr_to_promote = SCAN_DEPTH + 2 * nr_queued / REVIEW_TASKS_PER_SLOT;
	for_each_queued(t, cpu) {
		const bool has_new_weight = now > t->place.since + REVIEW_AFTER_SLOTS * SLOT_NS &&
					    (env_has_new_facts() || weight_has_risen(t));
		const bool is_at_front = (__s64)(env_key() - c->orders.clock) < -STANDING_MAX / 2;
		const enum rank_class class = queue_reclassify(t, nr_queued, has_new_weight, now);

		if (class != OVERDUE && (class != RESERVED || is_at_front))
			continue;
		env_requeue(cpu, rank_queue_key(t, now));
		if (!--c->own.nr_to_promote)
			break;
	}
	return 0;
}

/* For a task that has been throttled or spare. The plan finds it a CPU if none is idle. */
INLINE void queue_resume(struct task *t, __u64 now)
{
	fair_weigh(t, false, now);
	fair_place_unthrottled(t);
	place_consult_plan(t, now);
	wake_idle_cpu_for(t, now);
	queue_announce(t, now);
}
