/* SPDX-License-Identifier: GPL-2.0-only */
/* A histogram of how long vCPUs wait in a run queue. Each bound is four times the last. */
#pragma once

#include "sched/prelude.h"

#define NR_WAIT_BUCKETS 9 /* the last has no bound */

INLINE __u64 wait_bound_ns(__u32 bucket)
{
	return (MSEC / 16) << 2 * bucket;
}

INLINE __u32 wait_bucket(__u64 wait_ns)
{
	for (__u32 bucket = 0; bucket < NR_WAIT_BUCKETS - 1; bucket++) {
		if (wait_ns <= wait_bound_ns(bucket))
			return bucket;
	}
	return NR_WAIT_BUCKETS - 1;
}
