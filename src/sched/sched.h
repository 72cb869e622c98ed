/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * kvmsched's policy: the events in a task's life. docs/design.md has the model, and task.h says who
 * may write what.
 *
 * Tasks are ranked (rank.h) by weighted virtual time (fair.h), with the cgroup tree flattened into
 * their weights (weight.h). While any of them waits, each domain cuts time into slots, and gives
 * whole VMs its CPUs for one slot at a time (plan.h). A CPU runs what the plan has chosen, and
 * fills the gaps (pick.h). Light and short wake-ups cut in (wake.h). All of it is charged alike.
 * Cores that are left over go to the spare class (spare.h).
 *
 * This compiles unchanged into BPF and into the tests' simulator. Each gives it an env.h.
 */
#pragma once

#include "sched/plan.h"
#include "sched/request.h"
#include "sched/run.h"

enum arrival {
	ARRIVES_WAKING = 1 << 0,
	ARRIVES_LAST = 1 << 1, /* its CPU chose to idle */
};

enum verdict {
	TO_QUEUE,    /* that of t->place.cpu, by rank_queue_key() */
	TO_THROTTLE, /* its domain's queue, by t->quota.throttled_until */
	TO_SPARE,    /* its domain's other queue, by t->spare.key */
	TO_PREEMPT,  /* its CPU's task, at once */
};

INLINE void sched_init_cpu(__u32 cpu)
{
	struct cpu *c = env_cpu(cpu);

	show_nobody(c);
	c->asked.offer = RANK_NOBODY;
	c->orders.scale = USUAL_INVERSE;
	c->core.vacant_since = 1;
}

INLINE void sched_init_task(struct task *t, __u64 now)
{
	place_init(t, now);
	weight_init(t);
	fair_init(t);
	urgency_end(t);
}

/*
 * What it takes to compete. A task that finds an idle CPU needs none of it. Where a crowd has woken
 * at once, what each has used so far says nothing of what they want together.
 */
SUBPROG int sched_contend(struct task *t NONNULL, __u64 now)
{
	const __u32 cpu = t->place.cpu;
	const bool is_new = t->place.last_cpu == NO_CPU;
	const bool is_unknown =
		t->place.has_woken && (is_new || (rank_class(env_cpu(cpu)->asked.offer) <= LIGHT &&
						  env_nr_queued(cpu) >= SCAN_DEPTH));
	bool is_light;

	contend_for(env_domain(t->place.domain), index_bit(cpu), now);
	if (t->place.state == TASK_WOKEN)
		fair_place_sleeper(t);
	is_light = t->place.has_woken && !is_unknown && weight_is_light(t, now);
	fair_weigh(t, is_unknown, now);
	if (is_new)
		fair_place_newcomer(t);
	fair_place(t);
	place_consult_plan(t, now);
	if (t->place.has_woken)
		urgency_classify(t, is_light, now);
	/* It arrives after the plan, and one that wants all of its time could not make up for a
	 * slot. */
	if (place_is_leaving(t, now) && t->urgency.class == FILLER &&
	    !rank_is_greedy(rank_of(t, 0, now) - rank_penalty(t), cpu))
		urgency_set(t, LIGHT, LIGHT_NS);
	place_set_state(t, TASK_WAITING, now);
	return 0;
}

INLINE void sched_wake(struct task *t, __u32 cpu, __u64 now)
{
	if (t->place.cpu == NO_CPU)
		place_migrate(t, cpu);
	if (t->place.state != TASK_ASLEEP)
		return;
	place_wake(t, request_comes_from_sibling(t), now);
	weight_wake(t, now);
	urgency_wake(t, now);
	reserve_note_wakeup(t, now);
}

/* A task goes straight to a CPU, past its queue. */
INLINE void sched_take_cpu(struct task *t, __u32 cpu, __u64 now)
{
	place_set_state(t, TASK_PICKED, now);
	show_task(t, cpu, now);
	show_switching(env_cpu(cpu), true);
}

INLINE void sched_take_idle(struct task *t, __u32 cpu, __u64 now)
{
	place_on(t, cpu);
	fair_place_sleeper(t);
	sched_take_cpu(t, cpu, now);
}

/* Returns an idle CPU, to which the task then goes straight, or else NO_CPU. */
SUBPROG __u32 sched_select_idle(struct task *t NONNULL, __u32 prev, __u64 now)
{
	__u32 cpu;

	sched_wake(t, prev, now);
	if (quota_must_throttle(t, now) || spare_applies(t, now))
		return NO_CPU;
	cpu = idle_claim_best(t, prev, now);
	if (cpu != NO_CPU)
		sched_take_idle(t, cpu, now);
	return cpu;
}

/* Returns the CPU on which the task is then enqueued. */
SUBPROG __u32 sched_select_busy(struct task *t NONNULL, __u32 prev, __u32 waker_cpu, bool is_sync,
				__u64 now)
{
	if (quota_must_throttle(t, now) || spare_applies(t, now))
		return prev;
	urgency_choose_to_follow(t, waker_cpu, is_sync);
	if (t->urgency.follows)
		return waker_cpu;
	sched_contend(t, now);
	if (idle_prospect(prev, now) == PROSPECT_BLOCKED && may_run_on(t, waker_cpu))
		prev = waker_cpu;
	return wake_find_cpu(t, prev, now);
}

/* Returns whether it takes the CPU at once. */
INLINE bool sched_enqueue_waker(struct task *t, __u64 now)
{
	const __u32 cpu = t->place.cpu;
	struct cpu *c = env_cpu(cpu);
	const bool wins = c->shown.tid && !t->urgency.follows && wake_preempts(t, cpu, now);
	const __u64 preempts_at = urgency_may_preempt_at(t, c, now);

	if (!wins || now < preempts_at) {
		if (wins)
			timer_choose_by(cpu, preempts_at, now);
		wake_idle_cpu_for(t, now);
		return false;
	}
	if (c->shown.is_switching) {
		env_preempt(cpu);
		return false;
	}
	timer_note_choice(c);
	sched_take_cpu(t, cpu, now);
	return true;
}

INLINE void sched_throttle(struct task *t, __u64 now)
{
	quota_throttle(t, now);
	cores_clear_for(t, t->place.cpu, t->quota.throttled_until);
	place_set_state(t, TASK_THROTTLED, now);
	hint_tell(t, now);
	env_exchange(&env_domain(t->place.domain)->throttled_at, now);
	timer_ensure(t->place.cpu, now);
}

/* A task is runnable, and on @cpu's run queue as far as the kernel is concerned. */
SUBPROG enum verdict sched_enqueue(struct task *t NONNULL, __u32 cpu, __u32 arrival, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	if (arrival & ARRIVES_WAKING)
		sched_wake(t, cpu, now);
	if (c->shown.tid == t->tid)
		show_nobody(c); /* A real-time task got there first. */
	place_on(t, cpu);
	if (t->quota.is_out || quota_must_throttle(t, now)) {
		sched_throttle(t, now);
		return TO_THROTTLE;
	}
	if (spare_applies(t, now)) {
		const bool was_spare = t->spare.is_on;

		spare_enqueue(t, now);
		hint_tell(t, now);
		if (arrival & ARRIVES_LAST && !was_spare)
			wake_cpu(cpu);
		return TO_SPARE;
	}
	spare_release(t);
	/* The kernel selects no CPU for a pinned task. */
	if (arrival & ARRIVES_WAKING && !c->shown.tid && !env_nr_queued(cpu) &&
	    !cores_clash(t, cpu) && idle_claim(cpu)) {
		sched_take_idle(t, cpu, now);
		return TO_PREEMPT;
	}
	if (t->place.state != TASK_WAITING)
		sched_contend(t, now);
	hint_tell(t, now);
	if (!(arrival & ARRIVES_WAKING))
		queue_choose(t, now);
	else if (sched_enqueue_waker(t, now))
		return TO_PREEMPT;
	if (arrival & ARRIVES_LAST && t->place.cpu == cpu)
		wake_cpu(cpu);
	queue_announce(t, now);
	return TO_QUEUE;
}

/* For a throttled task that may go on. Returns its queue. */
SUBPROG __u64 sched_unthrottle(struct task *t NONNULL, __u64 now)
{
	quota_resume(t);
	place_set_state(t, TASK_WAITING, now);
	if (spare_applies(t, now)) {
		spare_enqueue(t, now);
		return spare_queue(t->place.domain);
	}
	spare_release(t);
	queue_resume(t, now);
	return t->place.cpu;
}

/* All throttled tasks that are due go at once, each with a grant, so siblings resume together. */
SUBPROG int sched_release_throttled(__u32 domain, __u64 now)
{
	struct task *t;

	for_each_queued(t, throttled_queue(domain)) {
		__u64 queue = throttled_queue(domain), key;

		if (env_key() > now)
			break;
		env_refresh(now);
		key = quota_throttled_until(t, now);
		if (key) {
			cores_clear_for(t, env_own_cpu(), key);
			key = greater(key, now + 1);
		} else {
			queue = sched_unthrottle(t, now);
			key = t->spare.is_on ? t->spare.key : rank_queue_key(t, now);
		}
		env_requeue(queue, key);
	}
	return 0;
}

/* Before a CPU chooses. It is a call of its own, to stay within BPF's stack. */
INLINE void sched_release(__u32 cpu, __u64 now)
{
	struct domain *d = env_domain(domain_of(cpu));

	if (d->unthrottles && env_exchange(&d->unthrottles, 0))
		sched_release_throttled(domain_of(cpu), now);
	if (!env_host()->has_spare)
		return;
	spare_keep_timer(domain_of(cpu), now);
	if (d->reviews && env_exchange(&d->reviews, 0))
		spare_review(domain_of(cpu), now);
}

/* The choice among ordinary tasks. */
SUBPROG __u64 sched_choose(__u32 cpu, struct task *t, __u64 exec_ns, __u64 now)
{
	const struct domain *d = env_domain(domain_of(cpu));
	struct cpu *c = env_cpu(cpu);
	bool is_replaced = false;
	__s64 rank;

	timer_note_choice(c);
	pick_read_orders(cpu, now);
	rank = t ? run_defend(t, exec_ns, now) : RANK_NOBODY;
	if (rank == RANK_NOBODY) {
		c->own.is_polling = false;
		show_nobody(c);
	}
	if (d->timer_at || env_host()->has_waiting || env_nr_queued(cpu) || timer_has_news(d)) {
		if (d->timer_at || d->contended || timer_has_news(d) ||
		    (t && env_host()->has_exports))
			timer_ensure(cpu, now);
		is_replaced = pick_next(cpu, c->own.is_polling ? RANK_NOBODY : rank, now) &&
			      !c->own.is_polling;
	}
	if (cores_have_seals() && t && rank == RANK_NOBODY && !is_replaced)
		cores_clear_for(t, cpu, t->quota.is_out ? now + SLOT_NS : 0);
	/* The kernel tells of no CPU that was woken in vain. */
	if (!t && !is_replaced && env_is_idling(cpu))
		idle_mark(cpu);
	show_switching(c, is_replaced);
	c->own.is_polling = false;
	if (weight_next_expiry(&c->own.sleepers))
		weight_tend_sleepers(cpu, !is_replaced && rank == RANK_NOBODY, now);
	if (env_host()->sets_speed)
		speed_update(cpu, !is_replaced && rank == RANK_NOBODY, now);
	return t && !is_replaced && rank != RANK_NOBODY ? run_go_on(t, now) : 0;
}

/* A CPU chooses. @t is its task, if still runnable. Returns a slice if that is to go on, or 0. */
INLINE __u64 sched_dispatch(__u32 cpu, struct task *t, __u64 exec_ns, __u64 now)
{
	struct task *spare = t && t->spare.is_on ? t : NULL;
	const __u64 slice_ns = sched_choose(cpu, spare ? NULL : t, exec_ns, now);

	if (!env_host()->has_spare)
		return slice_ns;
	/* A review may have made it an ordinary task just as this CPU fetched it. */
	if (slice_ns && env_cpu(cpu)->own.borrower)
		spare_reclaim(cpu);
	return slice_ns ?: spare_dispatch(cpu, spare, exec_ns, now);
}

/* The timer with that @number rings; see spare_timer(). */
INLINE void sched_timer(__u32 number, __u64 now)
{
	if (number < MAX_DOMAINS)
		plan_slot(number, now);
	else
		spare_ring(number - MAX_DOMAINS, now);
}

/* A tick for a task with an endless slice. Returns whether that has to end. */
INLINE bool sched_tick(struct task *t, __u64 exec_ns, __u64 now)
{
	run_settle(t, exec_ns, now);
	weight_tend_sleepers(t->place.cpu, false, now);
	return !run_needs_no_tick(t) || cores_seal_has_changed(t) || idle_has_better_cpu(t, now);
}

/* For two threads of a core whose tasks clash. The one that we have picked last has won already. */
INLINE bool sched_goes_before(const struct task *a, const struct task *b, __u64 now)
{
	if (a->spare.is_on != b->spare.is_on)
		return b->spare.is_on;
	if (a->place.is_waiting != b->place.is_waiting)
		return a->place.is_waiting;
	return rank_of(a, env_cpu(a->place.cpu)->orders.owner, now) <
	       rank_of(b, env_cpu(b->place.cpu)->orders.owner, now);
}

INLINE void sched_update_idle(__u32 cpu, bool idle)
{
	if (idle)
		idle_mark(cpu);
	else
		idle_claim(cpu);
	if (idle && LAYOUT.has_smt)
		spare_look_again(cpu);
}

/* Returns the slice. */
SUBPROG __u64 sched_running(struct task *t NONNULL, __u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	__u64 slice_ns;

	place_on(t, cpu);
	c->own.started = t->tid;
	c->own.vcpu_id = t->facts.vcpu_id;
	c->own.nr_ipis = 0;
	if (t->spare.is_on) {
		place_set_state(t, TASK_RUNNING, now);
		slice_ns = spare_go_on(t, now);
		spare_invite_siblings(cpu);
		return slice_ns;
	}
	idle_claim(cpu);
	urgency_accept(t);
	run_count_start(t, c);
	place_set_state(t, TASK_RUNNING, now);
	fair_begin_turn(t, now);
	show_switched(c, now);
	c->own.is_polling = false;
	slice_ns = run_go_on(t, now);
	idle_set_yielding(cpu, c->shown.is_background);
	if (LAYOUT.has_smt)
		cores_note_start(t, cpu, now);
	if (env_host()->has_spare)
		spare_reclaim(cpu);
	return slice_ns;
}

SUBPROG int sched_stopping(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	struct cpu *c = env_cpu(t->place.cpu);

	if (t->spare.is_on)
		spare_stop(t, exec_ns);
	else
		run_settle(t, exec_ns, now);
	place_set_state(t, TASK_STOPPED, now);
	fair_set_yielded(t, false);
	reserve_note_running(c, NULL, now);
	if (LAYOUT.has_smt && !t->spare.is_on)
		cores_note_stop(c, now);
	if (c->shown.tid == t->tid)
		show_nobody(c);
	return 0;
}

/* After sched_stopping(). It is a call of its own, as kernels before 7.0 allow only 8 frames. */
INLINE void sched_stopped(const struct task *t, __u64 now)
{
	if (settings.hides_ipis && now < t->asked.request_until)
		request_hand_on(t, now);
}

/* A task is no longer runnable, or is taken off its queue for a change of its properties. */
SUBPROG int sched_quiescent(struct task *t NONNULL, bool sleeps, __u64 now)
{
	place_set_state(t, TASK_ASLEEP, now);
	quota_leave_queue(t, sleeps);
	if (!sleeps)
		return 0;
	spare_release(t);
	wake_leave_kept_cpu(t);
	fair_sleep(t);
	urgency_end(t);
	if (weight_is_shown(t))
		weight_sleep(t, now);
	bill_before_sleep(t);
	hint_tell(t, now);
	return 0;
}

INLINE void sched_yield(struct task *t)
{
	fair_set_yielded(t, true);
}
