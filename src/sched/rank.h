/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one ordering. A rank is a class, and within that a standing, and the lowest runs first.
 * Run queues, the planner and each CPU's choice all go by it.
 */
#pragma once

#include "sched/reserve.h"
#include "sched/urgency.h"

#define CLASS_SHIFT 58
/* Beyond any standing that a task has, and within a class. */
#define STANDING_MAX (1LL << (CLASS_SHIFT - 3))
/* By how much a place in the plan lowers a rank. */
#define RANK_OF_PLAN ((__s64)(FILLER - PLANNED) << CLASS_SHIFT)
#define RANK_NOBODY rank_in(NOBODY, 0)
/* A task that yields lets all pass that are within this much run time of it. */
#define YIELD_NS (16 * SLOT_NS)

INLINE __s64 rank_in(enum rank_class class, __s64 standing)
{
	const __s64 half = 1LL << (CLASS_SHIFT - 1);

	return ((__s64) class << CLASS_SHIFT) + half +
	       most(least(standing, 2 * STANDING_MAX), -2 * STANDING_MAX);
}

INLINE enum rank_class rank_class(__s64 rank)
{
	return (enum rank_class)(rank >> CLASS_SHIFT);
}

INLINE __s64 rank_standing(__s64 rank)
{
	return rank - rank_in(rank_class(rank), 0);
}

/* A vCPU that has just woken has work to do, and so is not held to fill a gap in vain. */
INLINE __s64 rank_penalty(const struct task *t)
{
	return t->place.has_woken ? 0 : (__s64)t->fair.penalty;
}

/*
 * A task's rank if it had @class. With @is_planned, the plan has given it the CPU in question, and
 * it goes first in that class too. The plan shields no background task from those that wake.
 */
SUBPROG __s64 rank_as(const struct task *t NONNULL, enum rank_class class, bool is_planned,
		      __u64 now)
{
	const __u64 urgency = t->facts.reserve && class > RESERVED ? reserve_urgency(t, now) : 0;
	__s64 standing = fair_standing(t->fair.deadline, t->place.cpu);

	if (t->fair.has_yielded)
		return rank_in(FILLER, standing + to_virtual(YIELD_NS, t->load.inverse));
	if (urgency) {
		class = RESERVED;
		standing = -(__s64)urgency;
	}
	if (is_planned && t->facts.background && class == FILLER)
		return rank_in(FILLER, standing);
	if (!is_planned && class == PROMPT)
		return rank_in(
			FILLER,
			least(standing, fair_level(t->place.cpu) +
						to_virtual(CREDIT_NS / 2,
							   env_cpu(t->place.cpu)->orders.scale)));
	if (!is_planned)
		return rank_in(class, standing + (class == FILLER ? rank_penalty(t) : 0));
	return class == FILLER ? rank_in(PLANNED, standing)
			       : rank_in(lesser(class, PLANNED), standing - STANDING_MAX);
}

/* One that is spent shares no seat, or vCPUs that sleep or yield could win slots for busy ones. */
INLINE bool rank_is_owner(const struct task *t, __u64 owner, __u64 now)
{
	return owner && owner == gang_of(t) && (!fair_is_spent(t) || reserve_covers(t, now));
}

/* @owner is the VM that has the CPU in question, or 0. */
INLINE __s64 rank_of(const struct task *t, __u64 owner, __u64 now)
{
	return rank_as(t, urgency_class(t), rank_is_owner(t, owner, now), now);
}

/* Its class on a CPU that the plan has not given it. */
INLINE enum rank_class rank_own_class(const struct task *t, __u64 now)
{
	const enum rank_class class = urgency_class(t);

	return t->facts.reserve && class > RESERVED && reserve_urgency(t, now) ? RESERVED : class;
}

/* A task's key in a run queue. It must stay valid while clocks move, and so is no standing. */
INLINE __u64 rank_queue_key(const struct task *t, __u64 now)
{
	return t->fair.deadline - (FILLER - rank_own_class(t, now)) * STANDING_MAX;
}

/* Of the task that a CPU shows. It keeps its deadline for as long as its burst was to last. */
INLINE __s64 rank_of_running(__u32 cpu, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);
	const bool is_owner =
		c->orders.owner && c->orders.owner == c->shown.vm && !c->shown.is_background;
	const __u64 overrun_ns = excess(now, c->shown.charged_at + c->shown.burst_ns);

	if (!c->shown.tid)
		return RANK_NOBODY;
	return rank_in(lesser(c->shown.class, is_owner ? PLANNED : FILLER),
		       fair_standing(c->shown.deadline, cpu) +
			       to_virtual(overrun_ns, c->shown.inverse));
}

/* Among equals in a class other than the last, whoever runs may finish. */
INLINE bool rank_beats(__s64 rank, __s64 other)
{
	return rank_class(rank) == FILLER ? rank < other : rank_class(rank) < rank_class(other);
}

/* Whether a task with this rank is greedy on @cpu, if the clock there is at @level. */
INLINE bool rank_is_greedy_at(__s64 rank, __u32 cpu, __s64 level)
{
	return rank_class(rank) >= PLANNED && fair_is_greedy(rank_standing(rank) - level, cpu);
}

/* Whether it can make up for a wait: it is greedy both on @cpu and in the domain. */
INLINE bool rank_is_greedy(__s64 rank, __u32 cpu)
{
	return rank_is_greedy_at(rank, cpu, most(fair_level(cpu), 0));
}

/*
 * A folded gang is not whole anyway, so the plan does not shield it from a filler that could not
 * make up for a wait. Whether the gang on @c is such, and a task with @rank on @cpu is.
 */
INLINE bool rank_passes_fold(const struct cpu *c, __s64 rank, __u32 cpu)
{
	return c->orders.is_folded && rank_class(rank) == FILLER && !rank_is_greedy(rank, cpu);
}

/* What has given @rank its lead over a lower one, for a trace. */
INLINE enum rule rank_rule(__s64 rank)
{
	_Static_assert(RULE_SHARE - RULE_OVERDUE == FILLER - OVERDUE, "a rule for each class");

	return RULE_OVERDUE + lesser(rank_class(rank), FILLER);
}

/* Why a task's @rank is no match for @winner. */
INLINE enum rule rank_rule_of_defeat(const struct task *t, __s64 rank, __s64 winner)
{
	if (t->fair.has_yielded)
		return RULE_YIELDED;
	if (rank_class(rank) == FILLER && rank - rank_penalty(t) < winner)
		return RULE_GAPS;
	return rank_rule(winner);
}
