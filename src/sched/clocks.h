/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moves the CPUs' clocks on, once a slot.
 *
 * Tasks that may use the same CPUs are rivals. Their marginal task is the first of them that the
 * plan leaves without a CPU, or the last that runs on those CPUs if that one is further behind. A
 * CPU follows the rivals that are furthest behind. The rivals with the most CPUs give the domain
 * its clock, and the others are kept near it, so that the past of a pinned CPU is soon forgotten.
 */
#pragma once

#include "sched/census.h"

/* A clock's pace is an average over so many slots. */
#define PACE_SLOTS 16
/* A clock leaps if it moves by more than this much of its last marginal task's run time. */
#define LEAP_NS (6 * CREDIT_NS)
/* So many plans in a row must ask for a leap. Beside many wake-ups, two agree by chance. */
#define LEAP_PLANS 6
#define STEP_MAX (1LL << (63 - INVERSE_SHIFT))
/* For contended CPUs that no task waits for at this moment. */
#define REST_RIVALS (DOMAIN_CPUS + MAX_SETS)

/* For a member that the plan leaves without a CPU. One that waits for its gang stands with that, as
 * far as the clock does not pass it. */
INLINE void clocks_note_refusal(struct plan *plan, const struct member *member,
				const struct gang *gang)
{
	struct rivals *rivals = rivals_at(plan, member->rivals);
	const __s64 level = seat_at(plan, member->index)->level;
	const __s64 standing =
		gang->is_split
			? member->standing
			: least(most(member->standing, gang->standing - gang->level + level),
				member->standing + to_virtual(CREDIT_NS - SLOT_NS, plan->scale));

	if (standing >= rivals->first)
		return;
	rivals->first = standing;
	rivals->inverse = member->scale;
	rivals->level = level;
	rivals->first_lives_on_floor = gang->lives_on_floor;
}

SUBPROG int clocks_join(struct plan *plan NONNULL, __u32 index)
{
	struct seat *seat = seat_at(plan, index);
	struct rivals *rivals;

	seat->rivals = index;
	for (__u32 n = DOMAIN_CPUS; n < DOMAIN_CPUS + MAX_SETS; n++) {
		if (n >= DOMAIN_CPUS + plan->nr_sets)
			break;
		if (plan->rivals[n].allowed & bitmap_bit(index) &&
		    plan->rivals[n].first < rivals_at(plan, seat->rivals)->first)
			seat->rivals = n;
	}
	if (rivals_at(plan, seat->rivals)->first == STANDING_MAX)
		seat->rivals = plan->contended & bitmap_bit(index) ? REST_RIVALS : NO_RIVALS;
	if (seat->rivals == NO_RIVALS)
		return 0;
	rivals = rivals_at(plan, seat->rivals);
	if (seat->rivals == REST_RIVALS)
		rivals->level = most(rivals->level, seat->level);
	rivals->is_paced = plan->slot - plan->contended_since > PACE_SLOTS;
	rivals->stride =
		most(rivals->stride,
		     to_virtual(LEAP_NS, env_cpu(cpu_at(plan->domain, index))->orders.scale));
	rivals->pace = greater(rivals->pace, plan->paces[bounded(index, DOMAIN_CPUS)]);
	/* A VM that lives on its floor is far ahead, and says nothing by passing only its like. */
	if (seat->inverse && seat->standing > rivals->last &&
	    !(rivals->first_lives_on_floor && gang_at(plan, seat->gang)->lives_on_floor)) {
		rivals->last = seat->standing;
		rivals->last_inverse = seat->inverse;
	}
	rivals->serves_floor |=
		plan->claimed & bitmap_bit(index) && gang_at(plan, seat->gang)->behind_ns;
	if (++rivals->nr_cpus > plan->count) {
		plan->count = rivals->nr_cpus;
		plan->best = seat->rivals;
	}
	return 0;
}

/* In a slot that floors take, the last to run may be content, and the first to wait is not. */
INLINE bool clocks_last_is_marginal(const struct rivals *rivals)
{
	return rivals->last_inverse && rivals->last < rivals->first &&
	       (!rivals->serves_floor || rivals->first_lives_on_floor);
}

/*
 * The marginal task's inverse weight, or @otherwise if there is none. One that is owed very little
 * counts as heavier, or its credit would let a heavy task run for seconds.
 */
INLINE __u64 clocks_scale(const struct rivals *rivals, __u64 otherwise)
{
	const __u64 inverse =
		clocks_last_is_marginal(rivals) ? rivals->last_inverse : rivals->inverse;

	return inverse ? greater(lesser(inverse, rivals->is_paced ? rivals->pace * SCALE_MAX_PACES
								  : inverse),
				 1)
		       : otherwise;
}

/*
 * A clock goes back only to join rivals that are further behind. It leaps only if the last plans
 * wanted a leap too. A census can miss a task that is changing CPUs, and then finds a marginal
 * one far ahead. All others would forfeit that distance, and pass for content. So it also stands
 * still for one plan when a far lighter task turns up as marginal.
 */
INLINE __s64 clocks_level(struct plan *plan, const struct rivals *rivals)
{
	const __s64 marginal = clocks_last_is_marginal(rivals) ? rivals->last : rivals->first;
	const __u64 scale = clocks_scale(rivals, 0);
	const bool is_lighter = to_virtual(LEAP_NS, scale) > RISE_FACTOR * rivals->stride;
	const __s64 step =
		most(is_lighter ? 0 : marginal - to_virtual(CREDIT_NS, scale) - rivals->level,
		     plan->wanted ? 0 : plan->lag);

	if (marginal == STANDING_MAX || step <= 0)
		return rivals->level;
	plan->wants_leap |= step > rivals->stride;
	return rivals->level +
	       (plan->leaps_wanted + 1 >= LEAP_PLANS || step <= rivals->stride ? step : 0);
}

/* Sets plan->step, which is by how much the domain's clock moves, and so every standing drops. */
SUBPROG int clocks_survey(struct plan *plan NONNULL)
{
	__u32 index;

	plan->rivals[REST_RIVALS] = census_new_rivals(0);
	plan->count = 0;
	plan->leaps_wanted = plan->wants_leap ? lesser(plan->leaps_wanted + 1, LEAP_PLANS) : 0;
	plan->wants_leap = false;
	for_range(index, 0, extent_of(plan->domain)->size)
		clocks_join(plan, index);
	plan->step = plan->count ? clocks_level(plan, rivals_at(plan, plan->best)) : 0;
	if (!plan->count)
		return 0;
	plan->scale = clocks_scale(rivals_at(plan, plan->best), plan->scale);
	plan->passer_scale = rivals_at(plan, plan->best)->last_inverse ?: plan->scale;
	return 0;
}

/*
 * A CPU whose own rivals have held its clock back joins the others only if the last plan found that
 * too, for the same reason. Until then it keeps its distance.
 */
INLINE __s64 clocks_level_of(struct plan *plan, __u32 index, const struct rivals *rivals)
{
	const struct seat *seat = seat_at(plan, index);
	const __s64 behind = rivals->level - seat->level;
	const bool joins = seat->rivals != REST_RIVALS && behind > to_virtual(SLOT_NS, plan->scale);
	const bool waits = joins && !(plan->joining & bitmap_bit(index));

	plan->joining = (plan->joining & ~bitmap_bit(index)) | (waits ? bitmap_bit(index) : 0);
	return clocks_level(plan, rivals) - (waits ? behind : 0);
}

/* The clock of a CPU that nobody waits for stands still, and is always level with the domain's. */
INLINE void clocks_set(struct plan *plan, __u32 index, struct cpu_orders *orders)
{
	const struct seat *seat = seat_at(plan, index);
	__u64 *pace = &plan->paces[bounded(index, DOMAIN_CPUS)];
	const struct rivals *rivals = rivals_at(plan, seat->rivals);
	const bool is_free = seat->rivals == NO_RIVALS;
	const __u64 scale = is_free ? plan->scale : clocks_scale(rivals, plan->scale);
	const __s64 level = is_free ? seat->level : clocks_level_of(plan, index, rivals);
	const __s64 drift = is_free ? 0 : to_virtual(DRIFT_MAX_NS, greater(scale, plan->scale));

	*pace = is_free ? 0
			: *pace - *pace / PACE_SLOTS +
				  (((__u64)least(most(level - seat->level, 0), STEP_MAX)
				    << INVERSE_SHIFT) /
				   SLOT_NS / PACE_SLOTS);
	orders->scale = scale;
	orders->clock += level - seat->level;
	orders->base += level - plan->step - most(least(level - plan->step, drift), -drift);
}
