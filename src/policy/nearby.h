/* SPDX-License-Identifier: GPL-2.0-only */
/* CPUs in order of distance. They are ranked so that each cache and each node is one range. */
#pragma once

#include "policy/prelude.h"

enum distance {
	DISTANCE_CACHE,
	DISTANCE_NODE,
	DISTANCE_HOST,
};

struct range {
	__u16 first;
	__u16 count;
};

struct place {
	struct range cache;
	struct range node;
	__u16 rank;
	__u16 nr_cpus;
	__u16 thread; /* how many CPUs of its core rank before it */
	__u16 padding;
};

_Static_assert(sizeof(struct place) == 16, "shared with BPF");

/* Goes round a range from the end of a part of it, so that CPUs do not all start at one place. */
POLICY __u32 range_step(struct range range, struct range inner, __u32 step)
{
	return range.first + (__u32)(inner.first - range.first + step) % range.count;
}

/* The rank of the nth nearest CPU, for n below nr_cpus. The nearest is the CPU itself. */
POLICY __u32 nearby_rank(const struct place *place, __u32 n)
{
	if (n < place->cache.count)
		return range_step(place->cache, (struct range){ place->rank, 1 }, n);
	if (n < place->node.count)
		return range_step(place->node, place->cache, n);
	return range_step((struct range){ 0, place->nr_cpus }, place->node, n);
}

POLICY enum distance nearby_distance(const struct place *place, __u32 n)
{
	if (n < place->cache.count)
		return DISTANCE_CACHE;
	return n < place->node.count ? DISTANCE_NODE : DISTANCE_HOST;
}
