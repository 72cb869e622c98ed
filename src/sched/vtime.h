/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one ordering: weighted virtual time.
 *
 * A task's virtual time grows by its run time over its weight. It pays for a run before it queues,
 * so what it is ordered by is a virtual deadline. Each CPU has a clock, which follows the tasks
 * that compete for it, and a task's lag behind that clock is bounded both ways.
 *
 * Under pinning, clocks run at different rates and drift apart for ever. So tasks are compared by
 * their standing: virtual time less their CPU's base, which clocks.h moves to bound that drift.
 */
#pragma once

#include "sched/lookup.h"

#define CREDIT_NS (2 * SLOT_NS) /* the lag that a task can gain by sleeping */
#define LAG_MAX_NS (8 * SLOT_NS)
#define CONTENDED_SLOTS 4
#define CLASS_SHIFT 58
#define FIRST (-(1LL << CLASS_SHIFT)) /* a standing before any other */
#define RANK_NOBODY rank_in(NOBODY, 0)
#define RANK_BACKGROUND (RANK_NOBODY - 1)

INLINE __s64 virtual(__u64 ns, __u64 weight)
{
	return (__s64)((lesser(ns, 128 * MSEC) << 24) / greater(weight, 1));
}

INLINE __s64 least(__s64 a, __s64 b)
{
	return a < b ? a : b;
}

INLINE __s64 most(__s64 a, __s64 b)
{
	return a > b ? a : b;
}

INLINE __s64 standing_of(__u64 vtime, __u32 cpu)
{
	return (__s64)(vtime - env_cpu(cpu)->base - env_domain(domain_of(cpu))->clock);
}

INLINE __s64 level_of(__u32 cpu)
{
	return standing_of(env_cpu(cpu)->clock, cpu);
}

INLINE __s64 rank_in(enum class class, __s64 standing)
{
	const __s64 half = 1LL << (CLASS_SHIFT - 1);

	return ((__s64) class << CLASS_SHIFT) + half + most(least(standing, half - 1), -half);
}

INLINE enum class class_of(__s64 rank) {
	return (enum class)(rank >> CLASS_SHIFT);
}

/* A VM that is behind on its reservation stands before all virtual time. */
INLINE __s64 standing_in_arrears(__u64 arrears_ns)
{
	return FIRST / 3 - (__s64)arrears_ns;
}

/* The lowest runs first. @owner is the VM that has the CPU in question. */
SUBPROG __s64 rank_of(const struct task *t NONNULL, __u64 owner)
{
	__s64 standing = standing_of(t->fair.vtime, t->place.cpu);

	if (t->urgency.yielded)
		return rank_in(FILLER, standing + virtual(2 * LAG_MAX_NS, t->fair.weight));
	if (t->floor.arrears_ns)
		standing = standing_in_arrears(t->floor.arrears_ns);
	if (t->urgency.class < PLANNED)
		return rank_in(t->urgency.class, standing);
	if (owner && owner == gang_of(t) && !t->urgency.overdrawn)
		return rank_in(PLANNED, t->urgency.class == PROMPT ? FIRST : standing);
	return rank_in(t->urgency.class,
		       standing + (t->urgency.class == FILLER ? (__s64)t->fair.penalty : 0));
}

/* Its place in a run queue, where the urgent come first. A floor brings it up before it is due. */
INLINE __u64 key_of(const struct task *t)
{
	__u64 key = t->fair.vtime;

	if (t->facts.reserve) {
		const struct cpu *c = env_cpu(t->place.cpu);

		key += least((__s64)(c->clock + c->pace * t->floor.slots_to_floor * 3 / 4 - key),
			     0);
	}
	return key - (t->urgency.class == FILLER ? 0 : 1ULL << (CLASS_SHIFT - 1));
}

/* Among equals in a class other than the last, whoever runs may finish. */
INLINE bool outranks(__s64 rank, bool is_meek, __s64 other)
{
	return class_of(rank) != FILLER ? class_of(rank) < class_of(other)
					: rank < other && !is_meek;
}

INLINE __u64 turn_of(const struct task *t)
{
	return t->facts.turn_us ? t->facts.turn_us * USEC : SLOT_NS;
}

/* How long it is likely to run next. */
INLINE __u64 burst_of(const struct task *t, __u64 awake_ns)
{
	return lesser(greater((t->fair.bursts_ns[0] + t->fair.bursts_ns[1]) / 2, awake_ns),
		      turn_of(t));
}

INLINE __s64 lag_of(const struct task *t)
{
	return (__s64)(env_cpu(t->place.cpu)->clock - t->fair.vtime);
}

/* Whether it is not, or hardly, ahead of its share. */
INLINE bool is_eligible(const struct task *t)
{
	return -lag_of(t) <= virtual(CREDIT_NS + t->fair.prepaid_ns, t->fair.weight);
}

/* A light task moves the clock in large steps, and a heavy one must not lose or gain by them. */
INLINE __s64 most_behind(const struct task *t)
{
	const __u64 rival = env_cpu(t->place.cpu)->rival_weight;

	return virtual(LAG_MAX_NS,
		       rival ? greater(lesser(rival, t->fair.weight), t->fair.weight / 8)
			     : t->fair.weight);
}

/* It must be able to pass a wide VM that finds no slot, or that would never get to fill. */
INLINE __s64 most_ahead(const struct task *t)
{
	return most_behind(t) + env_cpu(t->place.cpu)->rival_detour +
	       virtual(t->fair.prepaid_ns, t->fair.weight) + t->fair.head_start;
}

/* Near the bound of its lag, a task may be owed any amount. */
INLINE bool is_starved(__s64 lag, __u64 weight)
{
	return lag > virtual(LAG_MAX_NS - 2 * SLOT_NS, weight);
}

INLINE bool is_spent(const struct task *t)
{
	return -lag_of(t) > most_ahead(t) - virtual(SLOT_NS, t->fair.weight);
}

/* What lies beyond @limit is forfeited. */
SUBPROG int bound_lag(struct task *t NONNULL, __s64 limit)
{
	__s64 lag = lag_of(t);
	__s64 bound = most(least(lag, limit), -most_ahead(t));

	t->load.forfeited += most(lag - bound, 0);
	t->fair.vtime += lag - bound;
	return 0;
}

INLINE void prepay(struct task *t)
{
	if (t->fair.prepaid_ns)
		return;
	t->fair.prepaid_ns = burst_of(t, t->fair.awake_ns);
	t->fair.vtime += virtual(t->fair.prepaid_ns, t->fair.weight);
}

/* Time that nobody else wanted is free. */
INLINE void charge(struct task *t, __u64 ran_ns)
{
	const struct cpu *c = env_cpu(t->place.cpu);
	__s64 served = virtual(ran_ns, t->fair.weight);

	t->fair.vtime += served - virtual(t->fair.prepaid_ns, t->fair.weight);
	t->fair.prepaid_ns = 0;
	t->load.served += served;
	if (c->contended)
		bound_lag(t, most_behind(t));
	else
		t->fair.vtime = c->clock;
}

/*
 * A short sleep loses no lag, and a long one earns no more than the credit. A gang has its head
 * start instead, less a slot: half-idle VMs that wait a little fill the gaps between busy ones.
 */
INLINE void place_sleeper(struct task *t)
{
	__s64 limit =
		most(t->fair.lag, t->fair.head_start ? 0 : virtual(CREDIT_NS, t->fair.weight));

	if (t->fair.head_start && t->place.slept_ns > SLOT_NS)
		limit = -virtual(SLOT_NS, t->fair.weight);
	bound_lag(t, least(limit, virtual(LAG_MAX_NS, t->fair.weight)));
}

INLINE void note_affinity(struct task *t)
{
	t->place.allowed = allowed_in(t, t->place.domain);
	t->place.home = 0;
}

/* Gives a task another CPU's clock, with the standing that it had. A new task starts level. */
SUBPROG int migrate(struct task *t NONNULL, __u32 cpu)
{
	const __u32 domain = domain_of(cpu);
	const struct domain *from = env_domain(t->place.domain), *to = env_domain(domain);
	const struct cpu *c = env_cpu(cpu);
	const bool is_new = t->place.cpu == NO_CPU, crosses = domain != t->place.domain;

	if (t->place.cpu == cpu)
		return 0;
	if (is_new)
		t->fair.vtime = c->clock;
	else if (!crosses)
		t->fair.vtime += c->base - env_cpu(t->place.cpu)->base;
	else if (from->waiting && to->waiting)
		t->fair.vtime += c->base - to->bias - env_cpu(t->place.cpu)->base + from->bias;
	else
		t->fair.vtime += c->clock - env_cpu(t->place.cpu)->clock;
	t->place.cpu = cpu;
	t->place.domain = domain;
	if (is_new || crosses) {
		note_affinity(t);
		bound_lag(t, virtual(LAG_MAX_NS, t->fair.weight));
	}
	return 0;
}
