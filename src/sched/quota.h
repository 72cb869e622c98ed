/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cpu.max, as a bucket that fills at the quota's rate and holds one period's quota and the burst.
 * A VM's limit is one more bucket above each of its threads.
 *
 * A bucket is kept as the time at which it was, or will be, empty, so drawing from it is one atomic
 * addition. Tasks draw less at a time as it empties, and it then closes for all of them for a short
 * pause. A VM's vCPUs thus stop and go together, and never for most of a period.
 */
#pragma once

#include "sched/fair.h"

#define RATE_SHIFT 20
#define LIMIT_PERIOD_NS (100 * MSEC)
#define PAUSE_NS (10 * MSEC)
#define MIN_GRANT_NS (200 * USEC)
/* The kernel's watchdog knows no quotas, so a task gets a grant this often, whatever the debt. */
#define GRANT_AFTER_NS (2 * SECOND)
/* Nothing tells us when a throttled task is killed or its quota is raised, so we look. */
#define RECHECK_NS (100 * MSEC)
/* Up to which a task that may hold a lock is let on in each slot, where we cannot know better. */
#define LOCK_DEBT_NS (100 * MSEC)

/* For a task that is out of quota, on its way to where it can stop. */
#define GRACE_NS MSEC
/* A grant is at most one part in this many of what the bucket holds for each vCPU. */
#define GRANT_PARTS 4

/* How long the bucket takes to gain this much run time. */
INLINE __u64 bucket_fill_time(const struct bucket *bucket, __u64 runtime_ns)
{
	return (runtime_ns << RATE_SHIFT) / greater(bucket->rate, 1);
}

/* A new quota starts full. Throttled tasks return only as a slot begins, so it holds two slots. */
INLINE void bucket_configure(struct bucket *bucket, const struct quota *quota)
{
	const __u64 period_ns = greater(quota->period_ns, 1);
	const __u64 quota_ns = lesser(quota->quota_ns, MAX_CPUS * period_ns);

	bucket->rate = (quota_ns << RATE_SHIFT) / period_ns;
	bucket->depth_ns = greater(period_ns, 2 * SLOT_NS) +
			   bucket_fill_time(bucket, lesser(quota->burst_ns, quota_ns));
	/* Shorter stretches would go to switching. */
	bucket->pause_ns =
		lesser(greater(PAUSE_NS - SLOT_NS, bucket_fill_time(bucket, MSEC)), period_ns / 2);
	bucket->empty_at = bucket->closed_until = 0;
}

/* What the buckets above a task have in common. */
struct allowance {
	__u64 closed_until;
	__u64 runtime_ns;
	__u64 debt_ns;
};

INLINE void bucket_close(struct bucket *bucket, __u64 now)
{
	const __u64 until = (bucket->empty_at + bucket->pause_ns + SLOT_NS - 1) / SLOT_NS * SLOT_NS;
	const __u64 before = env_exchange(&bucket->closed_until, until);

	bucket->nr_throttled += before <= now;
	bucket->throttled_ns += excess(until, greater(before, now));
}

SUBPROG int bucket_visit(struct bucket *bucket NONNULL, bool closes, __u64 draw_ns, __u64 now,
			 struct allowance *ret NONNULL)
{
	if (bucket->empty_at + bucket->depth_ns < now)
		bucket->empty_at = now - bucket->depth_ns;
	if (draw_ns)
		env_add(&bucket->empty_at, bucket_fill_time(bucket, draw_ns));
	else if (closes && bucket->empty_at >= now && bucket->closed_until <= bucket->empty_at)
		bucket_close(bucket, now);
	ret->closed_until = greater(ret->closed_until, bucket->closed_until);
	ret->runtime_ns =
		lesser(ret->runtime_ns, excess(now, bucket->empty_at) * bucket->rate >> RATE_SHIFT);
	ret->debt_ns = greater(ret->debt_ns,
			       lesser(excess(bucket->empty_at, now), 8 * SECOND) * bucket->rate >>
				       RATE_SHIFT);
	return 0;
}

/* With @closes, an empty bucket is closed. Otherwise @draw_ns is drawn from each. */
SUBPROG int buckets_visit(const struct task *t NONNULL, bool closes, __u64 draw_ns, __u64 now,
			  struct allowance *ret NONNULL)
{
	struct vm *vm = t->facts.limited ? vm_of(t) : NULL;
	__u32 id = t->facts.group, level;

	*ret = (struct allowance){ .runtime_ns = SECOND };
	if (vm && vm->limit)
		bucket_visit(&vm->bucket, closes, draw_ns, now, ret);
	for_range(level, 0, MAX_DEPTH) {
		const struct group *group = env_group(id);
		struct bucket *bucket = group && group->quota.quota_ns ? env_bucket(id) : NULL;

		if (!group)
			break;
		id = group->parent;
		if (bucket)
			bucket_visit(bucket, closes, draw_ns, now, ret);
	}
	return 0;
}

/* A VM's limit is a quota with the kernel's usual period. */
INLINE void quota_set_limit(struct vm *vm, __u32 limit)
{
	const struct quota quota = { limit * LIMIT_PERIOD_NS / RESERVE_CPU, LIMIT_PERIOD_NS, 0 };

	if (vm->limit == limit)
		return;
	bucket_configure(&vm->bucket, &quota);
	vm->limit = limit;
}

INLINE bool quota_is_spent(const struct task *t)
{
	return t->facts.capped && !t->facts.exempt && t->quota.runtime_ns <= 0;
}

/* Gives a task run time, unless a bucket above it is closed. It repays what it has overrun. */
SUBPROG bool quota_draw(struct task *t NONNULL, __u64 now)
{
	const struct vm *vm = vm_of_vcpu(t);
	const __u64 owed_ns = -t->quota.runtime_ns;
	struct allowance found = {};
	__u64 grant_ns = 0;

	buckets_visit(t, true, 0, now, &found);
	if (found.closed_until <= now || t->quota.may_draw) {
		grant_ns = found.runtime_ns / GRANT_PARTS /
			   greater(vm ? vm->nr_vcpus : 0, GRANT_PARTS);
		/* What it does not use now, it keeps from its relatives. */
		grant_ns =
			lesser(grant_ns, lesser(2 * fair_burst_ns(t, t->fair.awake_ns), SLOT_NS));
		grant_ns = greater(grant_ns, MIN_GRANT_NS);
	}
	if (owed_ns + grant_ns)
		buckets_visit(t, false, owed_ns + grant_ns, now, &found);
	t->quota.runtime_ns = (__s64)grant_ns;
	t->quota.may_draw = false;
	return grant_ns;
}

/* Until when a task that has no run time stays throttled; 0 if it may go on. */
SUBPROG __u64 quota_throttled_until(struct task *t NONNULL, __u64 now)
{
	const bool is_throttled = t->place.state == TASK_THROTTLED;
	struct allowance found = {};

	if (!quota_is_spent(t))
		return 0;
	buckets_visit(t, false, 0, now, &found);
	if (found.closed_until <= now ||
	    (is_throttled && excess(now, t->place.last_ran_at) >= GRANT_AFTER_NS))
		return 0;
	if (t->facts.in_syscall && found.debt_ns < LOCK_DEBT_NS)
		return is_throttled ? 0 : now;
	return lesser(found.closed_until, now + RECHECK_NS);
}

/* As under the default scheduler, a task stops only where it holds no lock in the kernel. */
INLINE bool quota_must_throttle(struct task *t, __u64 now)
{
	return quota_is_spent(t) && t->facts.stoppable && !quota_draw(t, now);
}

INLINE void quota_charge(struct task *t, __u64 ran_ns)
{
	t->quota.runtime_ns =
		t->facts.capped && !t->facts.exempt ? t->quota.runtime_ns - (__s64)ran_ns : 0;
}

/* For a running task, when its CPU chooses. Returns whether it has to stop. */
INLINE bool quota_check(struct task *t, __u64 now)
{
	t->quota.is_out = quota_must_throttle(t, now);
	return t->quota.is_out;
}

/* For how long a task that is about to run may do so. */
INLINE __u64 quota_grant_ns(struct task *t, __u64 now)
{
	t->quota.must_stop = quota_is_spent(t) && !quota_draw(t, now);
	/* On its way off the CPU, the kernel may stop and start it once more. */
	t->facts.stoppable &= t->quota.must_stop;
	if (!t->facts.capped || t->facts.exempt)
		return SECOND;
	return t->quota.must_stop ? GRACE_NS : (__u64)t->quota.runtime_ns;
}

INLINE void quota_throttle(struct task *t, __u64 now)
{
	t->quota.is_out = false;
	t->quota.throttled_until = quota_throttled_until(t, now);
}

INLINE void quota_resume(struct task *t)
{
	t->quota.may_draw = true;
	t->facts.stoppable = false;
}

INLINE void quota_leave_queue(struct task *t, bool sleeps)
{
	t->quota.is_out = false;
	t->facts.stoppable &= !sleeps;
}
