/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The start of a slot, in one domain: a census (census.h), who runs (pack.h) and where (seat.h),
 * the clocks (clocks.h), and what goes to other domains (balance.h).
 *
 * The planner moves no task. It gives each CPU its orders, and makes those choose again whose task
 * is not the one in the plan. What it costs depends on the domain's size alone.
 */
#pragma once

#include "sched/balance.h"
#include "sched/clocks.h"
#include "sched/pack.h"

/* A plan offers so many of the tasks that it leaves waiting to idle CPUs elsewhere. */
#define MAX_EXPORTS 4
/* The victims of last resort are at least so many, so that short wake-ups do not queue there. */
#define MIN_VICTIMS 2
/* A plan waits this long for the throttled tasks that are due. */
#define UNTHROTTLE_NS (50 * USEC)

/* What the plan means for a member, for a trace. */
SUBPROG enum rule plan_rule(struct plan *plan NONNULL, const struct member *member NONNULL)
{
	const struct gang *gang = gang_at(plan, member->gang);

	if (member->is_seated)
		return RULE_SEATED;
	if (gang->seats & member->allowed)
		return RULE_FOLDED;
	if (gang->is_held)
		return RULE_WIDE;
	if (gang->is_split)
		return RULE_NO_ROOM;
	if (gang_at(plan, claim_at(plan, plan->nr_claims - 1)->gang)->behind_ns)
		return RULE_RESERVED;
	return gang->standing - member->standing > to_virtual(2 * SLOT_NS, member->inverse)
		       ? RULE_SIBLING_AHEAD
		       : RULE_NOT_ITS_TURN;
}

/* A CPU may have gone idle just as this task was queued, and neither have seen the other. */
SUBPROG int plan_export(struct plan *plan NONNULL, __u32 tid)
{
	const struct task *t = env_task(tid);
	const __u32 cpu = t ? idle_claim_for(t, t->place.cpu, PROSPECT_BLOCKED, plan->now) : NO_CPU;

	plan->nr_exported++;
	if (cpu == NO_CPU)
		return 0;
	env_cpu(cpu)->asked.boosted = tid;
	wake_cpu(cpu);
	return 0;
}

SUBPROG int plan_settle_member(struct plan *plan NONNULL, __u32 index)
{
	const struct member *member = member_at(plan, index);
	struct gang *gang = gang_at(plan, member->gang);
	const __u64 elsewhere =
		settings.hint_role == HINT_READER ? ~0ULL : ~bitmap_bit(plan->domain);

	trace(TRACE_PLANNED, member->tid, cpu_at(plan->domain, member->index),
	      plan_rule(plan, member), 0);
	if (!member->is_seated && member->is_of_vm && env_host()->nr_refusals < SHORTAGE &&
	    ++env_host()->nr_refusals == SHORTAGE)
		env_wake_daemon();
	if (member->is_seated || member->is_light)
		return 0;
	clocks_note_refusal(plan, member, gang);
	if (gang->vm && gang->seats & member->allowed)
		seat_fold(plan, gang, member);
	if (!member->is_running && gang->domains & env_host()->has_idle & elsewhere &&
	    plan->nr_exported < MAX_EXPORTS)
		plan_export(plan, member->tid);
	return 0;
}

/* Tells a VM's vCPUs, and other domains, what the plan has for it. */
SUBPROG int plan_settle_gang(struct plan *plan NONNULL, const struct gang *gang NONNULL)
{
	struct vm *vm = env_vm(gang->vm);
	struct part *part;

	if (!vm)
		return 0;
	part = part_of(vm, plan->domain);
	if (gang->seats) {
		part->nr_folded =
			gang->dealt ? 1 + (part->planned_in + 1 == plan->slot ? part->nr_folded : 0)
				    : 0;
		part->planned_in = plan->slot;
		part->seats = gang->seats;
		part->kept = gang->kept | gang->unused;
	}
	if (LAYOUT.nr_domains > 1) {
		wide_forecast(plan, gang, part);
		balance_overflow(plan, gang, vm);
	}
	return 0;
}

/* The gang that has a CPU for the slot, or NULL. A sealed one has its cores' other threads too. */
INLINE const struct gang *plan_gang_on(struct plan *plan, __u32 index)
{
	const __u64 beside = cores_have_seals() ? seat_at(plan, index)->core & plan->claimed : 0;
	const struct gang *gang;

	if (plan->claimed & bitmap_bit(index))
		return gang_at(plan, seat_at(plan, index)->gang);
	gang = beside ? gang_at(plan, seat_at(plan, lowest_bit(beside))->gang) : NULL;
	return gang && gang->is_sealed ? gang : NULL;
}

/*
 * Wakers should go where a gap is filled or a light task is about to sleep, or to a greedy one. A
 * long turn only makes its task seem content.
 */
INLINE bool plan_is_victim(const struct seat *seat, const struct gang *gang, __s64 level, __u32 cpu)
{
	if (!gang || gang->class == LIGHT ||
	    (seat->in_long_turn && seat->chosen == seat->running && !gang->behind_ns))
		return true;
	return (gang->width == 1 || gang->is_split) && !gang->behind_ns &&
	       fair_is_greedy(seat->standing - most(level, 0), cpu);
}

SUBPROG int plan_instruct(struct plan *plan NONNULL, __u32 index)
{
	const __u32 cpu = cpu_at(plan->domain, index);
	const struct seat *seat = seat_at(plan, index);
	const struct gang *gang = plan_gang_on(plan, index);
	const bool is_usable = plan->usable & bitmap_bit(index);
	const bool is_folded = gang && gang->dealt;
	const bool keeps = seat->chosen && seat->chosen == seat->running;
	const bool chooses = seat->must_choose || seat->must_review || is_folded ||
			     seat->forward != NO_SEAT ||
			     (!keeps && (seat->chosen || seat->is_queued));
	struct cpu *c = env_cpu(cpu);
	struct cpu_orders *orders = &c->orders;
	const __u64 old_clock = orders->clock;

	clocks_set(plan, index, orders);
	orders->owner =
		gang && (gang->width > 1 || gang->nr_elsewhere || gang->is_sealed) ? gang->vm : 0;
	orders->chosen = chooses ? seat->chosen : 0;
	orders->invited = seat->invited;
	orders->chosen_from = seat->chosen_from;
	orders->leaver = seat->forward == NO_SEAT ? 0 : seat->running;
	orders->forward = cpu_at(plan->domain, seat->forward);
	orders->is_folded = is_folded;
	orders->must_review = seat->must_review;
	env_exchange(&orders->slot, plan->slot); /* last, as the CPU goes by it */
	c->asked.offer = seat->offer == RANK_NOBODY ? RANK_NOBODY : seat->offer - plan->step;
	c->asked.offered_vm = 0;
	c->asked.waiting_vms = seat->waiting_vms;
	if (is_usable &&
	    plan_is_victim(seat, gang, seat->level + (__s64)(orders->clock - old_clock), cpu))
		plan->victims |= bitmap_bit(index);
	trace(TRACE_SLOT, trace_pid_of(orders->owner), cpu, 0, plan->slot);
	if (chooses && is_usable)
		plan->choosers |= bitmap_bit(index);
	return 0;
}

/* A kick acts at once, so the whole plan has to be in force first. */
SUBPROG int plan_kick(struct plan *plan NONNULL)
{
	__u32 n;

	for_range(n, 0, plan->choosers ? DOMAIN_CPUS : 0) {
		env_preempt(cpu_at(plan->domain, lowest_bit(plan->choosers)));
		plan->choosers &= plan->choosers - 1;
		if (!plan->choosers)
			break;
	}
	return 0;
}

/* The CPUs of the gangs that were admitted last. */
INLINE __u64 plan_last_resort(struct plan *plan)
{
	__u64 cpus = 0;

	for (__u32 n = 1; n <= MIN_VICTIMS && n <= plan->nr_claims && !has_several(cpus); n++)
		cpus |= gang_at(plan, claim_at(plan, plan->nr_claims - n)->gang)->seats;
	return cpus;
}

/* Keeps of a set what is still true, and what has been added since the plan began. */
INLINE void plan_renew(__u64 *set, __u64 before, __u64 now)
{
	if (before & ~now)
		env_and(set, ~before | now);
	ensure_bits(set, now);
}

/* While tasks of other domains wait for ours, all of our time is contended. */
INLINE void plan_note_contention(struct plan *plan, __u64 wanted)
{
	if (!(plan->slot % CONTENDED_SLOTS)) {
		plan->lately_wanted[1] = plan->lately_wanted[0];
		plan->lately_wanted[0] = 0;
	}
	plan->lately_wanted[0] |= wanted | plan->wanted;
	if (plan->nr_members && env_host()->has_exports & ~bitmap_bit(plan->domain))
		plan->lately_wanted[0] = all_of(plan->domain);
	plan->contended = plan->lately_wanted[0] | plan->lately_wanted[1];
}

/*
 * Only a CPU that is choosing can move throttled tasks, and one that is taken chooses nothing.
 * Returns whether any are due.
 */
INLINE bool plan_call_throttled(const struct plan *plan, __u32 domain, __u64 now)
{
	const struct task *t;

	if (!env_nr_queued(throttled_queue(domain)))
		return false;
	for_each_queued(t, throttled_queue(domain)) {
		if (env_key() > now)
			break;
		env_domain(domain)->unthrottles = true;
		env_preempt(cpu_at(domain, next_bit(t->place.allowed & plan->usable
							    ?: plan->usable ?: t->place.allowed,
						    plan->slot)));
		return true;
	}
	return false;
}

/* Inline, as kernels before 7.0 allow only eight frames. */
INLINE void plan_make(struct plan *plan NONNULL, __u64 wanted)
{
	__u32 n;

	census_take(plan);
	for_range(n, 0, LAYOUT.nr_domains > 1 ? MAX_SPREAD_VMS : 0)
		wide_recall(plan, n);
	plan_note_contention(plan, wanted);
	plan->nr_exported = plan->nr_forecasts = 0;
	plan->victims = plan->claimed = 0;
	plan->front = 0;
	pack(plan);
	for_range(n, 0, plan->nr_members)
		plan_settle_member(plan, n);
	for_range(n, 0, plan->nr_gangs) {
		if (gang_at(plan, n)->vm && (gang_at(plan, n)->seats || LAYOUT.nr_domains > 1))
			plan_settle_gang(plan, gang_at(plan, n));
	}
	clocks_survey(plan);
	env_domain(plan->domain)->front = plan->front - plan->step;
	for_range(n, 0, extent_of(plan->domain)->size)
		plan_instruct(plan, n);
}

SUBPROG int plan_slot(__u32 domain, __u64 now)
{
	struct domain *d = env_domain(domain);
	const __u64 waiting = d->waiting, wanted = d->wanted, exports = d->exports;
	const __u64 contended = d->contended, own = bitmap_bit(domain);
	struct plan *plan = env_plan(domain);
	bool is_restarted;

	if (!plan)
		return 0;
	/* A gang that came back after the plan would spend its quota in gaps. */
	plan->is_put_off = !plan->is_put_off && plan_call_throttled(plan, domain, now);
	if (plan->is_put_off) {
		env_start_timer(domain, now + UNTHROTTLE_NS);
		return 0;
	}
	is_restarted = !plan->contended;
	plan->now = now;
	plan->domain = domain;
	plan->slot = timer_slot_at(now);
	plan->contended_since = is_restarted ? plan->slot : plan->contended_since;
	plan->scale = plan->scale ?: USUAL_INVERSE;
	idle_forget_busy_caches(domain);
	plan_make(plan, wanted);

	d->planned_at = now;
	d->slot = plan->slot;
	d->clock += plan->step;
	d->victims[0] = plan->contended ? plan->victims : 0;
	d->victims[1] = plan->contended ? plan_last_resort(plan) : 0;
	d->crowded = plan->crowded;
	d->is_busy = plan->wanted;
	plan_renew(&d->pressing, d->pressing, 0);
	plan_renew(&d->waiting, waiting, plan->waiting);
	plan_renew(&d->wanted, wanted, plan->wanted);
	plan_renew(&d->exports, exports, plan->exports & ~own);
	contend_for(d, plan->contended, now);
	plan_renew(&d->contended, contended, plan->contended);
	retract_bits(&env_host()->has_waiting, own, &d->wanted);
	retract_bits(&env_host()->has_exports, own, &d->exports);
	ensure_bits(&env_host()->has_waiting, d->wanted ? own : 0);
	ensure_bits(&env_host()->has_exports, d->exports ? own : 0);
	plan_kick(plan);
	if (LAYOUT.nr_domains > 1) {
		balance_publish(plan, is_restarted);
		balance(plan);
	}

	/* A task that is queued after this starts the timer itself. */
	env_exchange(&d->timer_at, 0);
	if (env_nr_queued(throttled_queue(domain)) || d->contended || timer_has_news(d))
		timer_start(domain, now);
	d->decisions.plans++;
	d->decisions.planner_ns += env_now() - now;
	return 0;
}
