/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Weighted virtual time.
 *
 * A task's virtual time grows by its run time over its weight. Tasks are ordered by deadline, which
 * is the virtual time that the next run will take them to. Among those that compete for some CPUs,
 * the one at which the CPUs run out is the marginal task. Each CPU has a clock, which stands
 * CREDIT_NS behind its marginal task, as the kernel's min_vruntime once did; see clocks.h.
 *
 * The invariant: when a task is charged or queued, its virtual time is neither behind its CPU's
 * clock, nor further ahead of it than fair_lead_max(). A task that wants less than its share thus
 * stays at the clock and goes first, and what it forfeits there cannot be saved up. A waiting task
 * forfeits nothing, so tasks that want more all advance at one rate, which makes the shares exact.
 *
 * Under pinning, clocks run at different rates and drift apart for ever. So tasks are compared by
 * their standing: their virtual time less their CPU's base and their domain's clock. A level is
 * the standing of a CPU's clock.
 */
#pragma once

#include "sched/weight.h"

/* Loads are estimates, so one part in so many of short runs is not charged to their VM. */
#define RELAY_TOLERANCE 16
/* The leads of greedy tasks differ by less than a shift by this. */
#define FRONT_SHIFT 2

INLINE __s64 fair_standing(__u64 vtime, __u32 cpu)
{
	return (__s64)(vtime - env_cpu(cpu)->orders.base - env_domain(domain_of(cpu))->clock);
}

INLINE __s64 fair_level(__u32 cpu)
{
	return fair_standing(env_cpu(cpu)->orders.clock, cpu);
}

INLINE __s64 fair_lead(const struct task *t)
{
	return (__s64)(t->fair.vtime - env_cpu(t->place.cpu)->orders.clock);
}

/* The lead of @cpu's marginal task, and @ns of a task's own run time. */
INLINE __s64 fair_beyond_margin(const struct task *t, __u64 ns)
{
	return to_virtual(CREDIT_NS, env_cpu(t->place.cpu)->orders.scale) +
	       to_virtual(ns, t->load.inverse);
}

/* A lead at which a task lets the marginal one go first, also if that has just had a slot. */
INLINE __s64 fair_behind_margin(const struct task *t)
{
	return to_virtual(CREDIT_NS + 2 * SLOT_NS, env_cpu(t->place.cpu)->orders.scale);
}

/* A lead at which a task goes just before the marginal one. */
INLINE __s64 fair_before_margin(const struct task *t)
{
	const __u64 scale = env_cpu(t->place.cpu)->orders.scale;

	return to_virtual(CREDIT_NS, scale) - to_virtual(SLOT_NS, lesser(t->load.inverse, scale));
}

INLINE __s64 fair_lead_max(const struct task *t)
{
	return fair_beyond_margin(t, LEAD_MAX_NS);
}

/*
 * Whether a task with this @lead on @cpu can make up for a delay. One that always runs is marginal
 * too if those that wait are far lighter, and is then far behind the last that a plan admits.
 */
INLINE bool fair_is_greedy(__s64 lead, __u32 cpu)
{
	return lead > most(to_virtual(CREDIT_NS / 2, env_cpu(cpu)->orders.scale),
			   env_domain(domain_of(cpu))->front >> FRONT_SHIFT);
}

/* Whether it is not, or hardly, ahead of its share. */
INLINE bool fair_is_eligible(const struct task *t)
{
	return fair_lead(t) <= fair_beyond_margin(t, t->fair.is_overdrawn ? 0 : 2 * SLOT_NS);
}

/* Whether another slot would be forgiven, and so be taken from others for good. */
INLINE bool fair_is_spent(const struct task *t)
{
	return fair_lead(t) >
	       fair_beyond_margin(t, t->fair.is_overdrawn ? 0 : LEAD_MAX_NS - SLOT_NS);
}

/*
 * An offset to the order of tasks. It is worth at most @ns both to the task and to the marginal
 * one, so that it neither lets a light task pass a heavy one, nor makes it wait for long.
 */
INLINE __s64 fair_offset(__u64 ns, __u64 inverse, __u64 scale)
{
	return to_virtual(ns, lesser(inverse, scale));
}

/* A vCPU that runs without its siblings may only spin, so a gang leaves gaps to narrower ones. */
INLINE __u64 fair_gap_penalty_ns(__u32 width)
{
	return width > 1 ? lesser(width, GAP_PENALTY_WIDTH) * GAP_PENALTY_NS : 0;
}

INLINE __u64 fair_turn_ns(const struct task *t)
{
	return t->facts.turn_us ? t->facts.turn_us * USEC : SLOT_NS;
}

INLINE __u64 fair_usual_burst_ns(const struct task *t)
{
	return (t->fair.bursts_ns[0] + t->fair.bursts_ns[1]) / 2;
}

/* How long it is likely to run next, if it has run for @awake_ns since it woke. */
INLINE __u64 fair_burst_ns(const struct task *t, __u64 awake_ns)
{
	return lesser(greater(fair_usual_burst_ns(t), awake_ns), fair_turn_ns(t));
}

/*
 * What a task's next run adds to its virtual time to give its deadline. A crowd of very light tasks
 * would all be due at once, and hold up a heavy one for seconds, so their deadlines are spread.
 */
INLINE __s64 fair_next_run(const struct task *t, __u64 awake_ns)
{
	const __u64 run = to_virtual(fair_burst_ns(t, awake_ns), t->load.inverse);
	const __u64 beyond =
		excess(run, to_virtual(LEAD_MAX_NS, env_cpu(t->place.cpu)->orders.scale));

	return (__s64)(run - beyond / HASH_RANGE * hash_of(t->facts.vm ?: t->tid));
}

/* The same less what it is @owed. That lets it pass no task that outweighs the marginal one. */
INLINE __s64 fair_next_charge(const struct task *t, __u64 awake_ns, __u64 owed)
{
	const __s64 run = fair_next_run(t, awake_ns);

	return most(run - (__s64)owed,
		    least(run, to_virtual(SLOT_NS, env_cpu(t->place.cpu)->orders.scale)));
}

/* Nothing is known of a new task, so it is taken to need a whole slot. */
INLINE void fair_init(struct task *t)
{
	t->fair.bursts_ns[0] = t->fair.bursts_ns[1] = SLOT_NS;
}

/* Restores the invariant, and sets the deadline. Time that nobody else wanted is free. */
INLINE void fair_place(struct task *t)
{
	const __s64 lead = fair_lead(t);
	const __s64 bound = is_contended(t->place.cpu) ? most(least(lead, fair_lead_max(t)), 0) : 0;

	if (lead < bound)
		weight_note_forfeit(t, bound - lead);
	t->fair.vtime += bound - lead;
	t->fair.deadline = t->fair.vtime + fair_next_charge(t, t->fair.awake_ns, t->fair.owed);
}

/* A task that is behind the clock moves up to it, and is owed at most @limit of that distance. */
INLINE void fair_keep_owed(struct task *t, __s64 limit)
{
	const __s64 room = to_virtual(OWED_MAX_NS, t->load.inverse) - (__s64)t->fair.owed;
	const __s64 kept = most(least(least(-fair_lead(t), limit), room), 0);

	t->fair.owed += kept;
	t->fair.vtime += kept;
}

/* A task loses nothing by waiting, although the clock may pass it while it waits for its gang. */
INLINE void fair_note_wait(struct task *t, __u64 waited_ns)
{
	if (fair_lead(t) < 0)
		fair_keep_owed(t, to_virtual(waited_ns, t->load.inverse));
}

/* Takes a task back to the marginal one. */
INLINE void fair_forgive(struct task *t)
{
	t->fair.vtime -= most(fair_lead(t) - fair_beyond_margin(t, 0), 0);
}

INLINE void fair_forfeit(struct task *t, __s64 credit)
{
	weight_note_forfeit(t, credit);
	t->fair.vtime += credit;
	t->fair.deadline += credit;
}

/*
 * For a task that has woken. Sleep repays a lead over the marginal task, but earns nothing, as
 * under the default scheduler. Nor does it make a debt, if a heavier task has become marginal and
 * so stands nearer to the clock. A vCPU that has briefly waited for a sibling has not really slept.
 */
INLINE void fair_place_sleeper(struct task *t)
{
	const __s64 credit =
		least(t->fair.sleep_lead, fair_before_margin(t)) - most(fair_lead(t), 0);

	if (!t->fair.slept_in_debt)
		fair_forgive(t);
	fair_place(t);
	if (credit > 0 && !t->load.awaits_siblings && is_contended(t->place.cpu))
		fair_forfeit(t, credit);
}

/*
 * A quota saves up what a task has to wait for, so it can go behind the marginal task. It saves for
 * only one period, though, and at the end of a long queue the task would wait unseen beyond that.
 */
INLINE void fair_place_unthrottled(struct task *t)
{
	fair_place(t);
	if (env_nr_queued(t->place.cpu) < SCAN_DEPTH)
		fair_forfeit(t, most(fair_behind_margin(t) - fair_lead(t), 0));
}

/* For a task whose virtual time has stood still. */
INLINE void fair_place_afresh(struct task *t)
{
	t->fair.vtime = env_cpu(t->place.cpu)->orders.clock + fair_behind_margin(t);
}

/*
 * A vCPU that runs briefly and seldom shows little load or none, and so weighs too much. Many that
 * take turns would exceed their VM's share. So such runs are also charged to the VM, at the weight
 * of all its threads, and a vCPU is moved up to where that account has come beyond its slack.
 * Where pins have drawn the CPUs' clocks apart, the account goes by the one that is ahead.
 */
SUBPROG int fair_charge_relay(struct task *t NONNULL, __u64 ran_ns, __u64 now)
{
	struct vm *vm = vm_of_vcpu(t);
	__s64 lead = 0, slack;
	__u64 inverse;

	if (!vm)
		return 0;
	inverse = t->load.inverse / greater(vm->activity * ONE / FULL, ONE) * ONE;
	slack = fair_beyond_margin(t, 0) + to_virtual(LEAD_MAX_NS, inverse);
	if (domain_of(vm->relay_cpu) == t->place.domain && now < vm->relay_at + LIGHT_AFTER_NS)
		lead = most(fair_standing(vm->relay_vtime, vm->relay_cpu) -
				    most(fair_level(vm->relay_cpu), fair_level(t->place.cpu)),
			    0);
	lead = least(lead + to_virtual(ran_ns - ran_ns / RELAY_TOLERANCE, inverse),
		     fair_lead_max(t) + slack);
	vm->relay_vtime = env_cpu(t->place.cpu)->orders.clock + lead;
	vm->relay_cpu = t->place.cpu;
	vm->relay_at = now;
	t->fair.is_overdrawn = lead > slack;
	if (t->fair.is_overdrawn)
		t->fair.vtime += most(lead - slack - fair_lead(t), 0);
	return 0;
}

/*
 * Bursts that recur within a weighing are better shown by their average than one by one. A task
 * shows nothing new while it waits, so one that is about to wait for long is busy already.
 */
INLINE bool fair_is_busy(const struct task *t)
{
	const __u64 usual_ns = fair_usual_burst_ns(t);

	return (t->load.is_busy && t->fair.awake_ns) || usual_ns > WEIGH_EVERY_NS / 2 ||
	       fair_lead(t) + to_virtual(fair_burst_ns(t, t->fair.awake_ns), t->load.inverse) >
		       to_virtual(CREDIT_NS + LEAD_MAX_NS, env_cpu(t->place.cpu)->orders.scale) ||
	       t->fair.awake_ns > greater(BUSY_AFTER_NS, 2 * usual_ns);
}

/*
 * For a task that competes. If an operator has changed its terms, it keeps its lead in run time, as
 * far as the marginal task, but no credit that a far higher weight has earned. If its weight has
 * just risen by much, it keeps in run time the part beyond that task, which was overcharged.
 */
INLINE void fair_weigh(struct task *t, bool is_busy, __u64 now)
{
	const bool is_changed = weight_is_changed(t);
	const __s64 lead = fair_lead(t) - (is_changed ? 0 : fair_beyond_margin(t, 0));
	const __u64 weight = t->load.weight, inverse = t->load.inverse;
	const __u64 brief_ns = t->load.is_busy ? 0 : t->load.ran_ns;

	/* Not in weight_update(), for the sake of BPF's stack. */
	if (t->load.shown_in != t->facts.group)
		weight_withdraw(t);
	weight_update(t, is_busy || fair_is_busy(t), now);
	t->fair.owed = least((__s64)t->fair.owed, to_virtual(OWED_MAX_NS, t->load.inverse));
	if (lead > 0 && (is_changed || t->load.weight > RISE_FACTOR * weight))
		t->fair.vtime +=
			to_virtual(least(lead, to_virtual(LEAD_MAX_NS, inverse)) * weight >>
					   VIRTUAL_SHIFT,
				   t->load.inverse) -
			lead;
	if (is_changed)
		fair_forgive(t);
	if (is_changed && t->load.is_busy && RISE_FACTOR * t->load.weight < weight)
		t->fair.vtime += most(fair_before_margin(t) - fair_lead(t), 0);
	if (t->load.is_busy)
		t->fair.is_overdrawn = false;
	else if (t->load.weighed_at == now)
		fair_charge_relay(t, brief_ns, now);
}

/* A new task has earned no credit, and starts where a marginal one of its weight would be. */
INLINE void fair_place_newcomer(struct task *t)
{
	const struct cpu_orders *orders = &env_cpu(t->place.cpu)->orders;

	t->fair.vtime = orders->clock +
			fair_offset(CREDIT_NS - SLOT_NS / 2, t->load.inverse, orders->scale);
}

/* @exec_ns is the kernel's count of a task's run time. Returns how much of it is new. */
INLINE __u64 fair_take_run(struct task *t, __u64 exec_ns)
{
	const __u64 ran_ns = excess(exec_ns, t->fair.exec_mark);

	t->fair.exec_mark = exec_ns;
	t->fair.awake_ns += ran_ns;
	return ran_ns;
}

INLINE void fair_charge(struct task *t, __u64 ran_ns, __u64 now)
{
	__u64 cost = 0;

	if (ran_ns && is_contended(t->place.cpu)) {
		ran_ns = lesser(ran_ns, excess(now, env_domain(t->place.domain)->contended_at));
		weight_note_run(t, ran_ns);
		fair_weigh(t, false, now);
		cost = to_virtual(ran_ns, t->load.inverse);
	}
	t->fair.vtime += excess(cost, t->fair.owed);
	t->fair.owed = is_contended(t->place.cpu) ? excess(t->fair.owed, cost) : 0;
	fair_place(t);
}

/* The deadline that a running task would have if it were charged now for @ran_ns. */
INLINE __u64 fair_deadline_after(const struct task *t, __u64 ran_ns)
{
	const __u64 cost = to_virtual(ran_ns, t->load.inverse);
	const __s64 lead = fair_lead(t) + (__s64)excess(cost, t->fair.owed);

	return env_cpu(t->place.cpu)->orders.clock + most(lead, 0) +
	       fair_next_charge(t, t->fair.awake_ns + ran_ns, excess(t->fair.owed, cost));
}

/*
 * For a task that has come to its CPU from @from. It keeps its standing. Between domains that are
 * both contended it keeps its place in the host's virtual time, and so what it has to repay, or
 * what it is owed. One that has had all that it wants is in nobody's debt.
 */
INLINE void fair_migrate(struct task *t, __u32 from)
{
	const struct cpu_orders *old = &env_cpu(from)->orders,
				*new = &env_cpu(t->place.cpu)->orders;
	const struct domain *source = env_domain(domain_of(from));
	const struct domain *target = env_domain(domain_of(t->place.cpu));
	const __s64 limit = to_virtual(OWED_MAX_NS, t->load.inverse);
	const bool is_content =
		t->load.activity < FULL - FULL / CONTENT_PART &&
		(__s64)(t->fair.vtime - old->clock) < to_virtual(CREDIT_NS / 2, old->scale);
	__u64 shift = from == NO_CPU ? new->clock - t->fair.vtime : new->base - old->base;
	__s64 gap = 0;

	if (from != NO_CPU && source != target) {
		if (source->contended && target->contended && !is_content)
			gap = (__s64)(new->clock - new->base + target->bias - old->clock +
				      old->base - source->bias);
		gap = most(least(gap, limit), -limit);
		shift = new->clock - old->clock - gap;
	}
	t->fair.vtime += shift;
	t->fair.deadline += shift;
	if (gap > 0)
		fair_keep_owed(t, gap);
}

INLINE void fair_set_width(struct task *t, __u32 width)
{
	t->fair.penalty = fair_offset(fair_gap_penalty_ns(width), t->load.inverse,
				      env_cpu(t->place.cpu)->orders.scale);
}

INLINE void fair_set_yielded(struct task *t, bool has_yielded)
{
	t->fair.has_yielded = has_yielded;
}

/* A long turn is repaid by a long wait, so a task that gets little of a CPU takes a shorter one. */
INLINE void fair_begin_turn(struct task *t, __u64 now)
{
	const __u64 usage = t->load.mean.usage;

	t->fair.turn_end = 0;
	if (fair_turn_ns(t) > SLOT_NS && !t->facts.capped && fair_is_eligible(t))
		t->fair.turn_end = now + lesser(fair_turn_ns(t),
						TURN_WAIT_NS * usage / greater(ONE - usage, 1));
}

INLINE void fair_sleep(struct task *t)
{
	t->fair.bursts_ns[1] = t->fair.bursts_ns[0];
	t->fair.bursts_ns[0] = lesser(t->fair.awake_ns, VIRTUAL_MAX_NS);
	t->fair.awake_ns = 0;
	t->fair.sleep_lead = fair_lead(t);
	t->fair.slept_in_debt = fair_lead(t) > fair_beyond_margin(t, 0);
}
