/* SPDX-License-Identifier: GPL-2.0-only */
/* NUMA. A VM's home is the CPUs of the node that holds most of its memory, or an empty range. */
#pragma once

#include "policy/nearby.h"

/* A home takes two thirds, and is kept down to a half, so that sampling does not make it flap. */
POLICY bool home_is_earned(__u32 pages_there, __u32 pages_in_all, bool is_home_now)
{
	return is_home_now ? 2 * pages_there > pages_in_all
			   : pages_there && 3 * pages_there >= 2 * pages_in_all;
}

POLICY bool home_is_elsewhere(struct range home, __u32 rank)
{
	return home.count && rank - home.first >= home.count;
}

/* Where a search at home begins. It differs between threads, so that they spread out. */
POLICY __u32 home_rank(struct range home, __u32 tid)
{
	return home.first + tid % greater(home.count, 1);
}

/* Balancing asks a wider margin for a longer way. The way home counts as the shortest. */
POLICY enum distance home_distance(struct range home, __u32 from_rank, __u32 to_rank,
				   enum distance distance)
{
	return home_is_elsewhere(home, from_rank) && !home_is_elsewhere(home, to_rank)
		       ? DISTANCE_CACHE
		       : distance;
}
