/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cpu.max as a bucket that fills at the quota's rate and drains by one CPU for each running task.
 * When it is empty it closes for all of them at once, and opens again as soon as it holds a short
 * stretch. A VM's vCPUs thus stop and go together, and never for most of a period.
 */
#pragma once

#include "policy/prelude.h"

#define RATE_SHIFT 20
#define RATE_ONE_CPU (1ULL << RATE_SHIFT)

#define QUOTA_PAUSE_NS (10 * MSEC)	  /* the longest stop, debt apart, for 0.1 CPU or more */
#define QUOTA_DEBT_MAX_NS (1000 * SECOND) /* keeps the arithmetic within 64 bits */
#define QUOTA_NEVER (~0ULL)

/*
 * However deep the debt, a throttled task runs for a sliver now and then: it may hold a kernel
 * lock, and the kernel's watchdog does not know about quotas.
 */
#define SLIVER_NS (100 * USEC)
#define SLIVER_AFTER_NS (2 * SECOND)
/* Nothing tells us when a throttled task is killed or its quota is raised, so we look. */
#define THROTTLE_RECHECK_NS (100 * MSEC)

struct quota {
	__u64 quota_ns;
	__u64 period_ns;
	__u64 burst_ns;
};

struct bucket {
	struct quota quota;
	__u64 rate;	  /* in CPUs, shifted by RATE_SHIFT */
	__u64 stretch_ns; /* the level at which it opens */
	__u64 depth_ns;
	__s64 level_ns; /* negative in debt */
	__u64 updated_at;
	__u64 closed_until;
	__u64 nr_running;
	__u64 nr_throttled;
	__u64 throttled_ns;
};

POLICY bool quota_equals(const struct quota *a, const struct quota *b)
{
	return a->quota_ns == b->quota_ns && a->period_ns == b->period_ns &&
	       a->burst_ns == b->burst_ns;
}

/*
 * Ten periods may exceed their quota by 2%, a fifth of one period's. The depth takes three
 * quarters of that, and leaves the rest for late timers. A new quota starts with no debt.
 */
POLICY void bucket_configure(struct bucket *bucket, const struct quota *quota, __u64 now)
{
	__u64 period_ns = greater(quota->period_ns, 1);
	__u64 quota_ns = lesser(quota->quota_ns, MAX_CPUS * period_ns);

	bucket->quota = *quota;
	bucket->rate = greater((quota_ns << RATE_SHIFT) / period_ns, 1);
	if (quota_ns * 10 < period_ns) /* Shorter stretches would go to switching. */
		bucket->stretch_ns = lesser(quota_ns, MSEC);
	else
		bucket->stretch_ns =
			lesser(quota_ns / 10, QUOTA_PAUSE_NS * bucket->rate >> RATE_SHIFT);
	bucket->depth_ns = quota->burst_ns + greater(quota_ns / 10, bucket->stretch_ns) * 3 / 2;
	bucket->level_ns = (__s64)bucket->stretch_ns;
	bucket->throttled_ns += excess(lesser(now, bucket->closed_until), bucket->updated_at);
	bucket->updated_at = now;
	bucket->closed_until = 0;
}

POLICY bool bucket_is_closed(const struct bucket *bucket, __u64 now)
{
	return now < bucket->closed_until;
}

/* Brings the bucket up to date. Returns true if that closed it. */
POLICY bool bucket_advance(struct bucket *bucket, __u64 now)
{
	__u64 elapsed_ns = excess(now, bucket->updated_at);
	/* In two parts, since the product could overflow. */
	__u64 filled_ns = (elapsed_ns >> RATE_SHIFT) * bucket->rate +
			  ((elapsed_ns % RATE_ONE_CPU) * bucket->rate >> RATE_SHIFT);
	bool was_closed = bucket_is_closed(bucket, now);
	__s64 lacking_ns;

	bucket->throttled_ns += excess(lesser(now, bucket->closed_until), bucket->updated_at);
	bucket->updated_at += elapsed_ns;
	bucket->level_ns += (__s64)(filled_ns - elapsed_ns * bucket->nr_running);
	if (bucket->level_ns > (__s64)bucket->depth_ns)
		bucket->level_ns = (__s64)bucket->depth_ns;
	if (bucket->level_ns > 0 && !was_closed)
		return false;

	if (bucket->level_ns < -(__s64)QUOTA_DEBT_MAX_NS)
		bucket->level_ns = -(__s64)QUOTA_DEBT_MAX_NS;
	/* Anew while it is closed: after a refund, it would overflow before the time first set. */
	lacking_ns = (__s64)bucket->stretch_ns - bucket->level_ns;
	bucket->closed_until = now;
	if (lacking_ns > 0)
		bucket->closed_until += ((__u64)lacking_ns << RATE_SHIFT) / bucket->rate;
	bucket->nr_throttled += !was_closed;
	return !was_closed;
}

/* When the tasks now running must stop, for a bucket that is up to date. */
POLICY __u64 bucket_empty_at(const struct bucket *bucket, __u64 now)
{
	__u64 drain = excess(bucket->nr_running << RATE_SHIFT, bucket->rate);

	if (bucket_is_closed(bucket, now))
		return now + SLIVER_NS;
	if (!drain)
		return QUOTA_NEVER;
	return now + (lesser((__u64)bucket->level_ns, 1000 * SECOND) << RATE_SHIFT) / drain + 1;
}

/*
 * Amends turn_queue_key() for a task under a quota. Its bucket overflows while it waits, so one
 * that is behind could never make up for a place at the back. It passes all that are not yet due.
 */
POLICY __u64 quota_queue_key(__u64 key, __u64 lag_permille, __u64 edge_key, __u64 now)
{
	return lag_permille < 1000 ? lesser(key, greater(edge_key, now) - 1) : key;
}

/* Until when a task stays parked; 0 if it may run. It has been off a CPU since waiting_since. */
POLICY __u64 quota_parks_until(__u64 closed_until, __u64 waiting_since, __u64 now)
{
	if (now >= closed_until || excess(now, waiting_since) >= SLIVER_AFTER_NS)
		return 0;
	return lesser(closed_until, now + THROTTLE_RECHECK_NS);
}
