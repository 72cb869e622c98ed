/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Decides who runs in a slot. Gangs are admitted in order of rank, each with all the CPUs that it
 * needs or none. One that does not fit is split: its vCPUs bid again one by one, behind a penalty
 * that lets narrower gangs fill the gap first. Each gang and member passes the heap at most twice.
 */
#pragma once

#include "sched/heap.h"
#include "sched/seat.h"
#include "sched/wide.h"

/* Members that are to be admitted one after another differ in key by no more than this shows. */
#define ORDER_ONLY_SHIFT 10
/* So many plans in a row that fold one gang are a cycle. Assumed. */
#define STUCK_FOLDED_PLANS 16

/* A gang that is a little behind on its floor stands between the clock and the marginal task. */
INLINE __s64 pack_rank(const struct plan *plan, const struct gang *gang)
{
	const __s64 early =
		gang->level + to_virtual(CREDIT_NS / 2 - gang->behind_ns / 4, plan->scale);

	if (gang->behind_ns >= RESERVE_URGENT_NS && gang->class > RESERVED)
		return rank_in(RESERVED, -(__s64)gang->behind_ns);
	return rank_in(gang->class,
		       gang->behind_ns ? least(gang->standing, early) : gang->standing);
}

/*
 * No vCPU waits for a sibling that is far ahead. In a light gang even a small difference takes
 * long to close, so nor does one that has reached the clock wait for one far beyond the margin.
 */
INLINE bool pack_is_uneven(const struct plan *plan, const struct gang *gang)
{
	return gang->rear + to_virtual(SPREAD_MAX_NS, gang->inverse) < census_standing_of(gang) ||
	       (gang->rear < gang->level + to_virtual(CREDIT_NS / 2, plan->scale) &&
		gang->lead > to_virtual(2 * CREDIT_NS, plan->scale));
}

/*
 * A steady mix settles into a cycle of plans. In one, the same gang may get just its share from the
 * gaps, and so never come to be whole. It then goes early by chance amounts, until the mix finds
 * another cycle. A fixed amount would lead back to the same one. One that needs every CPU
 * fits no cycle better.
 */
INLINE __u64 pack_jolt_ns(const struct plan *plan, const struct gang *gang, const struct part *part)
{
	const bool is_stuck = part->planned_in + 1 == plan->slot &&
			      part->nr_folded >= STUCK_FOLDED_PLANS &&
			      gang->width < count_bits(gang->allowed & plan->usable);

	return is_stuck ? CREDIT_NS / 2 * hash_of((__u64)plan->slot * plan->slot) / HASH_RANGE : 0;
}

/* The CPU time that carries the load. Cpusets and floors take some. */
INLINE __u64 pack_capacity(const struct plan *plan)
{
	return excess((__u64)count_bits((plan->wanted ?: ~0ULL) & plan->usable) * ONE,
		      plan->set_aside);
}

/*
 * Virtual time makes shares exact in the end, but puts no bound on a wait: offsets and misfits add
 * up, and a heavy task that turns greedy spends a credit that a light one has measured out. So a
 * wait is also judged in real time, by the task's part of the load on its CPUs.
 */
SUBPROG bool pack_is_late(struct plan *plan NONNULL, const struct gang *gang NONNULL)
{
	const struct rivals *rivals = rivals_at(plan, member_at(plan, gang->latest)->rivals);
	const __u64 load = rivals->load / greater(count_bits(rivals->allowed), 1);

	return gang->arrears > greater(load, plan->load_per_cpu) * (LATE_OWED_NS / USEC);
}

/*
 * A late task stands at the clock for one slot, so that it is neither a victim nor taken for the
 * marginal task. Its gang goes with it if that fits. It is charged as ever.
 */
INLINE int pack_enter_late(struct plan *plan, __u32 index)
{
	struct gang *gang = gang_at(plan, index);
	struct member *member = member_at(plan, gang->latest);

	gang->penalty = 0;
	gang->rear = member->standing = least(gang->rear, seat_at(plan, member->index)->level);
	return heap_push(plan, rank_in(FILLER, gang->rear), index, NO_MEMBER);
}

SUBPROG int pack_enter(struct plan *plan NONNULL, __u32 index)
{
	struct gang *gang = gang_at(plan, index);
	struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;

	if (vm && gang->size)
		census_measure_width(plan, gang, part_of(vm, plan->domain));
	gang->standing = census_standing_of(gang);
	gang->rear = least(gang->rear, gang->standing);
	if (vm)
		gang->standing -= fair_offset(pack_jolt_ns(plan, gang, part_of(vm, plan->domain)),
					      gang->inverse, plan->scale);
	gang->penalty =
		fair_offset(fair_gap_penalty_ns(gang->width), gang->inverse, plan->passer_scale);
	if (vm && LAYOUT.nr_domains > 1)
		wide_consult(plan, gang, vm);
	if (!gang->size && (!gang->nr_elsewhere || gang->is_held))
		return 0;
	if (vm && vm->floor.reserve) {
		const __u32 width = gang->size + gang->nr_elsewhere;

		gang->behind_ns = reserve_behind_ns(&vm->floor, width, plan->now);
		gang->floor = lesser(vm->floor.reserve / greater(width, 1), ONE) * gang->size;
	}
	if (gang->floor && (!vm || reserve_is_all(&vm->floor, plan->now)) &&
	    gang->lead >
		    to_virtual(CREDIT_NS, plan->scale) + to_virtual(SPREAD_MAX_NS, gang->inverse)) {
		/* It lives on its floor, and so is no part of what weights divide. */
		plan->load = excess(plan->load, gang->load);
		plan->set_aside += gang->floor;
		gang->load = 0;
		gang->lives_on_floor = true;
	}
	plan->floor += gang->floor;
	plan->floor_cpus |= gang->floor ? gang->allowed : 0;
	gang->is_split = !gang->behind_ns && pack_is_uneven(plan, gang);
	if (gang->arrears && gang->class == FILLER && gang->behind_ns < RESERVE_URGENT_NS &&
	    pack_is_late(plan, gang))
		return pack_enter_late(plan, index);
	return heap_push(
		plan,
		gang->is_split
			? rank_in(FILLER, gang->rear + fair_offset(SPREAD_MAX_NS / 2, gang->inverse,
								   plan->passer_scale))
			: pack_rank(plan, gang),
		index, NO_MEMBER);
}

INLINE void pack_claim(struct plan *plan, struct claim claim)
{
	if (plan->nr_claims >= DOMAIN_CPUS)
		return;
	claim.seat = NO_SEAT;
	plan->room -= claim.is_counted;
	plan->nr_unclaimed = excess(plan->nr_unclaimed, claim.is_counted);
	*claim_at(plan, plan->nr_claims++) = claim;
}

INLINE void pack_claim_for(struct plan *plan, __u32 index, bool is_counted)
{
	const struct member *member = member_at(plan, index);

	pack_claim(plan, (struct claim){ .allowed = member->allowed,
					 .member = index,
					 .gang = member->gang,
					 .home = member->index,
					 .is_running = member->is_running,
					 .is_counted = is_counted });
}

/* The CPUs beyond its members are for the vCPUs that sleep just now, where they last ran. */
SUBPROG int pack_admit_gang(struct plan *plan NONNULL, __u32 index, __u32 width)
{
	struct gang *gang = gang_at(plan, index);
	const bool is_counted = gang->rivals == plan->commonest && !gang->is_sealed && !gang->pins;
	const __u32 first = plan->nr_claims;
	__u32 n;

	for_each_member(member, plan, gang, n)
		pack_claim_for(plan, plan->member_at, is_counted);
	for_range(n, gang->size, width) {
		const __u32 home = lowest_bit(gang->kept ?: gang->homes);

		gang->kept &= gang->kept - 1;
		pack_claim(plan, (struct claim){ .allowed = gang->allowed,
						 .member = NO_MEMBER,
						 .gang = index,
						 .home = home,
						 .is_counted = is_counted });
	}
	gang->kept = 0;
	return is_counted ? 0 : seat_claims(plan, first);
}

SUBPROG int pack_admit_member(struct plan *plan NONNULL, __u32 index)
{
	const struct member *member = member_at(plan, index);
	const struct gang *gang = gang_at(plan, member->gang);
	const bool is_counted = member->rivals == plan->commonest && !gang->is_sealed;
	const __u32 first = plan->nr_claims;

	if (!seat_room_for(plan, gang, member->allowed))
		return 0;
	pack_claim_for(plan, index, is_counted);
	return is_counted ? 0 : seat_claims(plan, first);
}

/* Has a gang's members bid by themselves, with the one that is furthest behind at @key. */
SUBPROG int pack_dissolve(struct plan *plan NONNULL, __u32 index, __s64 key, __u32 shift)
{
	struct gang *gang = gang_at(plan, index);
	__u32 n;

	gang->is_split = true;
	gang->kept = 0;
	for_each_member(member, plan, gang, n)
		heap_push(plan, key + ((member->standing - gang->rear) >> bounded(shift, 64)),
			  index, plan->member_at);
	return 0;
}

/* A gang with more vCPUs than it has CPUs to use is as whole as it can be with all of those. */
SUBPROG int pack_next(struct plan *plan NONNULL)
{
	const struct bidder bidder = plan->heap[0];
	struct gang *gang = gang_at(plan, bidder.gang);
	__u32 width, room;

	heap_pop(plan);
	if (bidder.member != NO_MEMBER)
		return pack_admit_member(plan, bidder.member);
	room = seat_room_for(plan, gang, gang->allowed);
	if (!room)
		return 0;
	if (gang->is_split)
		return pack_dissolve(plan, bidder.gang, bidder.key, 0);
	width = gang->width <= room ? gang->width
				    : lesser(gang->width, count_bits(gang->allowed & plan->usable));
	if (width <= room && width >= gang->size)
		return pack_admit_gang(plan, bidder.gang, width);
	if (width <= room || gang->behind_ns || gang->class != FILLER)
		return pack_dissolve(plan, bidder.gang, bidder.key, ORDER_ONLY_SHIFT);
	env_domain(plan->domain)->decisions.misfits++;
	gang->is_split = true;
	return heap_push(plan, rank_in(FILLER, gang->rear + gang->penalty), bidder.gang, NO_MEMBER);
}

/* The tasks of the widest choice that most of them have, or NO_SET. */
INLINE __u32 pack_find_commonest(struct plan *plan)
{
	__u32 best = NO_SET, nr_members = 0;

	for (__u32 n = DOMAIN_CPUS; n < DOMAIN_CPUS + MAX_SETS; n++) {
		if (n < DOMAIN_CPUS + plan->nr_sets && plan->rivals[n].nr_members > nr_members) {
			nr_members = plan->rivals[n].nr_members;
			best = n;
		}
	}
	return best;
}

SUBPROG int pack(struct plan *plan NONNULL)
{
	__u32 n;

	plan->commonest =
		cores_have_seals() && plan->nr_sets > 1 ? NO_SET : pack_find_commonest(plan);
	plan->common = plan->commonest == NO_SET ? 0 : rivals_at(plan, plan->commonest)->allowed;
	plan->free = plan->usable;
	plan->free_cores = plan->usable & plan->usable_cores;
	plan->room = count_bits(plan->common & plan->usable);
	plan->nr_unclaimed = plan->common ? rivals_at(plan, plan->commonest)->nr_members : 0;
	plan->nr_claims = plan->heap_size = 0;
	plan->floor = plan->floor_cpus = plan->set_aside = 0;
	for_range(n, 0, plan->nr_gangs)
		pack_enter(plan, n);
	plan->load_per_cpu = plan->load * ONE / greater(pack_capacity(plan), 1);
	for_range(n, 0, 3 * MAX_MEMBERS) {
		if (!plan->heap_size || !(plan->room || plan->free & ~plan->common))
			break;
		pack_next(plan);
	}
	return seat_claims(plan, 0);
}
