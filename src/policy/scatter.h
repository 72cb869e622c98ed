/* SPDX-License-Identifier: GPL-2.0-only */
/* Scattering: keeping a VM's runnable vCPUs on different CPUs. */
#pragma once

#include "policy/prelude.h"

/* How many of a VM's vCPUs are runnable on each CPU. BPF has no atomics for 16-bit words. */
#define SEATS_PER_WORD 4
#define SEAT_WORDS (MAX_CPUS / SEATS_PER_WORD)

struct seats {
	__u64 words[SEAT_WORDS];
};

POLICY __u32 seat_word(__u32 cpu)
{
	return cpu / SEATS_PER_WORD % SEAT_WORDS;
}

/* What to add to that word for one more vCPU. */
POLICY __u64 seat_unit(__u32 cpu)
{
	return 1ULL << cpu % SEATS_PER_WORD * 16;
}

POLICY __u32 seats_in_word(__u64 word, __u32 cpu)
{
	return (word >> cpu % SEATS_PER_WORD * 16) & 0xffff;
}

/* Whether a vCPU may go from among these siblings to among those. Neither count includes it. */
POLICY bool scatter_allows(__u32 siblings_here, __u32 siblings_there)
{
	return siblings_there <= siblings_here;
}

/* A busy CPU, as a place for a task to queue. */
struct spot {
	__u32 nr_siblings;
	__u32 nr_waiting;
	bool taken;   /* by a real-time task, or by the host of a guest */
	bool at_once; /* the task would preempt */
};

/* A search ends after this many CPUs without a sibling, so its cost does not grow with the host. */
#define SPOTS_TRIED 4

/* Spots are tried nearest first, so ties go to the nearer. */
POLICY bool spot_is_better(const struct spot *a, const struct spot *b)
{
	if (a->taken != b->taken)
		return b->taken;
	if (a->nr_siblings != b->nr_siblings)
		return a->nr_siblings < b->nr_siblings;
	if (a->at_once != b->at_once)
		return a->at_once;
	return a->nr_waiting < b->nr_waiting;
}

POLICY bool spot_is_usable(const struct spot *spot)
{
	return !spot->taken && !spot->nr_siblings;
}

POLICY bool spot_ends_search(const struct spot *best, __u32 nr_usable)
{
	return nr_usable >= SPOTS_TRIED ||
	       (spot_is_usable(best) && (best->at_once || !best->nr_waiting));
}
