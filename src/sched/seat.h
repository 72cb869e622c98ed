/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Turns claims into CPUs, with as few and as short moves as it can.
 *
 * Most tasks may use the same CPUs, which we call common. Their claims are only counted until the
 * plan is full, and are seated last, so that all who can keep their CPUs do so before anybody
 * moves. A task with other CPUs is seated as soon as it is admitted.
 */
#pragma once

#include "sched/census.h"

enum pass {
	PASS_RUNNING, /* a task keeps the CPU on which it runs */
	PASS_HOME,    /* or waits, or last ran */
	PASS_CACHE,
	PASS_ANY,
	NR_PASSES,
};

INLINE struct claim *claim_at(struct plan *plan, __u32 index)
{
	return &plan->claims[bounded(index, DOMAIN_CPUS)];
}

INLINE __u32 seat_threads_per_core(struct plan *plan, __u64 cpus)
{
	return greater(count_bits(seat_at(plan, lowest_bit(cpus))->core), 1);
}

/* For how many more tasks of @gang there is room on @allowed. */
SUBPROG __u32 seat_room_for(struct plan *plan NONNULL, const struct gang *gang NONNULL,
			    __u64 allowed)
{
	const __u64 free = allowed & (gang->is_sealed ? plan->free_cores : plan->free);
	__u32 threads, room;

	if (allowed == plan->common && !gang->is_sealed)
		return plan->room;
	threads = gang->is_sealed ? seat_threads_per_core(plan, free) : 1;
	room = count_bits(free & ~plan->common) +
	       lesser(count_bits(free & plan->common), plan->room / threads * threads);
	if (gang->is_sealed && gang->is_apart)
		return (room + (gang->pins ? 0 : threads - 1)) / (gang->pins ? 1 : threads);
	return room + count_bits(allowed & gang->unused);
}

SUBPROG int seat_take(struct plan *plan NONNULL, struct claim *claim NONNULL, __u32 index)
{
	struct gang *gang = gang_at(plan, claim->gang);
	struct seat *seat = seat_at(plan, index);
	const __u64 taken = plan->free & (gang->is_sealed ? seat->core : bitmap_bit(index));
	struct member *member;

	claim->seat = index;
	if (!claim->is_counted)
		plan->room = excess(plan->room, count_bits(taken & plan->common));
	plan->free &= ~taken;
	plan->free_cores &= ~seat->core;
	gang->seats |= taken;
	gang->cores |= seat->core;
	gang->caches |= seat->cache;
	gang->unused = gang->is_apart ? 0 : (gang->unused | taken) & ~bitmap_bit(index);
	seat->gang = claim->gang;
	plan->claimed |= bitmap_bit(index);
	if (claim->member == NO_MEMBER) {
		gang->kept |= bitmap_bit(index);
		return 0;
	}
	member = member_at(plan, claim->member);
	member->is_seated = true;
	seat->chosen = member->tid;
	seat->standing = member->standing;
	seat->inverse = gang->behind_ns ? 0 : member->scale;
	if (!gang->behind_ns)
		plan->front = most(plan->front, member->standing - most(seat->level, 0));
	if (index == member->index)
		return 0;
	seat->chosen_from = member->index;
	seat->invited |= bitmap_bit(member->index);
	if (member->is_running)
		seat_at(plan, member->index)->forward = index;
	return 0;
}

/*
 * A gang that needs whole cores fills each before it begins the next. A task that can do without
 * the common CPUs leaves them to those that cannot, unless there are enough for all.
 */
INLINE __u64 seat_options(struct plan *plan, const struct gang *gang, const struct claim *claim)
{
	const __u64 free = claim->allowed & (gang->is_sealed ? plan->free_cores : plan->free);
	const __u32 needed = gang->is_sealed ? seat_threads_per_core(plan, free) : 1;
	const bool gives_way =
		plan->room < needed + (free & ~plan->common ? plan->nr_unclaimed : 0);

	if (claim->is_counted)
		return free;
	return claim->allowed & gang->unused ?: gives_way ? free & ~plan->common : free;
}

/* Returns whether the claim has a CPU now. A mover joins its siblings, if that costs no more. */
SUBPROG bool seat_try(struct plan *plan NONNULL, struct claim *claim NONNULL, enum pass pass)
{
	const struct gang *gang = gang_at(plan, claim->gang);
	const struct seat *home = seat_at(plan, claim->home);
	__u64 options = seat_options(plan, gang, claim);

	if (gang->is_sealed)
		options = options & bitmap_bit(claim->home) ?: options;
	else if (pass <= PASS_HOME)
		options &= pass == PASS_HOME || claim->is_running ? bitmap_bit(claim->home) : 0;
	else if (pass == PASS_CACHE)
		options &= home->cache;
	if (!options)
		return false;
	if (has_several(options)) {
		options = options & ~plan->common ?: options;
		options = options & home->core ?: options & home->cache ?: options;
		options = options & gang->cores ?: options & gang->caches ?: options;
	}
	seat_take(plan, claim,
		  options & bitmap_bit(claim->home) ? claim->home : next_bit(options, claim->home));
	return true;
}

/* Seats those of the claims from @first on that have no CPU yet, in NR_PASSES over them. */
SUBPROG int seat_claims(struct plan *plan NONNULL, __u32 first)
{
	__u32 pass, n;

	for_range(pass, 0, NR_PASSES) {
		plan->count = 0;
		for_range(n, first, plan->nr_claims) {
			struct claim *claim = claim_at(plan, n);

			if (claim->seat == NO_SEAT && !seat_try(plan, claim, pass))
				plan->count++;
		}
		if (!plan->count)
			break;
	}
	return 0;
}

/* A vCPU that has no CPU while its siblings do is dealt to one of theirs; see fold.h. */
INLINE void seat_fold(struct plan *plan, struct gang *gang, const struct member *member)
{
	const __u64 seats = gang->seats & member->allowed;
	const struct seat *home = seat_at(plan, member->index);
	struct seat *seat;
	__u64 options;
	__u32 index;

	if (!(seats & ~gang->dealt))
		gang->dealt &= ~seats;
	options = seats & ~gang->dealt;
	index = next_bit(options & home->core ?: options & home->cache ?: options, member->index);
	gang->dealt |= bitmap_bit(index);
	seat = seat_at(plan, index);
	seat->invited |= index == member->index ? 0 : bitmap_bit(member->index);
}
