/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The start of a slot, in one domain.
 *
 * The planner moves no task. It tells each CPU which VM owns it, and makes those choose again whose
 * task is not in the plan. What it costs depends on the domain's size alone.
 */
#pragma once

#include "sched/balance.h"
#include "sched/pack.h"
#include "sched/plan_trace.h"
#include "sched/weight.h"

/* @step is by how much the standings of the census have dropped since. */
SUBPROG int instruct(struct plan *plan NONNULL, __u32 domain, __u32 index, __s64 step)
{
	const struct seat *seat = seat_at(plan, index);
	const __u32 cpu = cpu_at(domain, index);
	struct cpu *c = env_cpu(cpu);
	const bool is_planned = seat->owner && seat->owner == c->gang;
	const __s64 standing =
		seat->arrears_ns ? standing_in_arrears(seat->arrears_ns) : seat->standing - step;

	trace(TRACE_SLOT, pid_of(seat->owner), cpu, 0, plan->slot);
	c->owner = seat->owner;
	c->invited = seat->invited;
	c->forward = seat->forward;
	c->offer = seat->offer == RANK_NOBODY ? RANK_NOBODY : seat->offer - step;
	c->offered_vm = 0;
	c->waiting_vms = seat->waiting_vms;
	if (seat->busy && !seat->background && seat->class >= PLANNED)
		c->rank = rank_in(is_planned ? PLANNED : seat->class,
				  standing + (is_planned ? 0 : (__s64)seat->penalty));
	/* One that is to keep a task from elsewhere hears from that task. */
	if (!seat->keeps && plan->nonempty && plan->usable & bitmap_bit(index) &&
	    (seat->rivalry != NO_RIVALRY || !(plan->free & bitmap_bit(index))))
		env_preempt(cpu);
	return 0;
}

/* Only a CPU that is choosing can move throttled tasks, and one that is taken chooses nothing. */
INLINE bool tend_throttled(const struct plan *plan, __u32 domain, __u64 now)
{
	const struct task *t;

	if (!env_nr_queued(throttled_queue(domain)))
		return false;
	for_each_queued(t, throttled_queue(domain)) {
		if (env_key() <= now) {
			env_domain(domain)->unthrottles = true;
			env_preempt(cpu_at(domain,
					   next_bit(t->place.allowed & plan->usable ?: plan->usable,
						    plan->slot)));
		}
		break;
	}
	return true;
}

SUBPROG int sched_timer(__u32 domain, __u64 now)
{
	const __u32 size = greater(extent_of(domain)->size, 1);
	struct domain *d = env_domain(domain);
	struct plan *plan = env_plan(domain);
	const __u64 waited = d->waiting;
	__s64 step;
	__u32 n;

	if (!plan)
		return 0;
	plan->slot = d->slot = slot_at(now);
	take_census(plan, domain, now);
	step = advance_clocks(plan, domain);
	if (plan->nonempty)
		pack(plan, domain);
	if (settings.traces && plan->nonempty)
		trace_plan(plan, domain);
	for_range(n, 0, size)
		instruct(plan, domain, n, step);

	env_and(&d->waiting, ~waited | plan->nonempty);
	env_or(&d->waiting, plan->nonempty);
	if (plan->nonempty)
		advertise(&env_host()->has_waiting, domain);
	retract(&env_host()->has_waiting, domain, &d->waiting);
	retract(&env_host()->has_idle, domain, &d->idle);
	d->load = plan->load;
	d->floor = plan->floor;
	d->nr_serving = count_bits(plan->wanted & plan->usable);
	d->nr_busy_slots = plan->nonempty ? d->nr_busy_slots + 1 : 0;
	if (LAYOUT.nr_domains > 1 && d->nr_busy_slots > BALANCE_EVERY &&
	    !((plan->slot + domain) % BALANCE_EVERY))
		balance(plan, domain);
	for_range(n, 0, (size + 7) / 8)
		expire_sleepers(cpu_at(domain, d->expiry_cursor++ % size), now);

	/* A task that is queued after this starts the timer itself. */
	env_exchange(&d->timer_at, 0);
	if (tend_throttled(plan, domain, now) || plan->contended || d->waiting ||
	    now < d->throttled_at + SLOT_NS)
		timer_start(domain, now);
	d->decisions.plans++;
	d->decisions.planner_ns += env_now() - now;
	return 0;
}
