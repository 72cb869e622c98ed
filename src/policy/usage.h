/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Usage: CPU time that fades, halving about twice a second. Divided by weight it is the virtual
 * time by which tasks, VMs and cgroups are ordered.
 *
 * A virtual time that only grows must be clamped to a common clock, and under pinning there is
 * no such clock: each set of CPUs has its own pace. One that fades needs no clamp, and always
 * serving the lowest gives weighted max-min shares under any pins and quotas.
 *
 * Nothing has to visit a value to fade it. New time counts for more as an epoch goes on, up to
 * double, and a reader halves the value once for each epoch that has begun since it was written.
 * Value and epoch share a word, so that CPUs can update it without a lock.
 */
#pragma once

#include "policy/prelude.h"

#define USAGE_EPOCH_SHIFT 29
#define USAGE_TAG_BITS 20
#define USAGE_TAG_MASK ((1ULL << USAGE_TAG_BITS) - 1)
/* The usage of a task that never stops, in nanoseconds of fresh CPU time: 1.45 epochs. */
#define USAGE_MEMORY_NS (780 * MSEC)

POLICY __u64 usage_tag(__u64 now)
{
	return (now >> USAGE_EPOCH_SHIFT) & USAGE_TAG_MASK;
}

/* What ns of CPU time, spent now, add to a value. */
POLICY __u64 usage_worth(__u64 ns, __u64 now)
{
	__u64 progress = (now >> (USAGE_EPOCH_SHIFT - 10)) & 1023;

	return ns + (ns * progress >> 10);
}

POLICY __u64 usage_value(__u64 usage, __u64 now)
{
	__u64 age = (usage_tag(now) - usage) & USAGE_TAG_MASK;
	__u64 value = usage >> USAGE_TAG_BITS;

	if (age == USAGE_TAG_MASK) /* Written by a CPU that has just seen the next epoch. */
		return value << 1;
	return value >> lesser(age, 63);
}

POLICY __u64 usage_from_value(__u64 value, __u64 now)
{
	return value << USAGE_TAG_BITS | usage_tag(now);
}

POLICY __u64 usage_add(__u64 usage, __u64 ns, __u64 now)
{
	return usage_from_value(usage_value(usage, now) + usage_worth(ns, now), now);
}

/* Whether usage_add() amounts to adding usage_increment(), which can be done atomically. */
POLICY bool usage_is_current(__u64 usage, __u64 now)
{
	return (usage & USAGE_TAG_MASK) == usage_tag(now);
}

POLICY __u64 usage_increment(__u64 ns, __u64 now)
{
	return usage_worth(ns, now) << USAGE_TAG_BITS;
}

/* A light task has lately used under a quarter of a CPU. */
POLICY bool usage_is_light(__u64 usage, __u64 now)
{
	return usage_value(usage, now) < usage_worth(USAGE_MEMORY_NS / 4, now);
}
