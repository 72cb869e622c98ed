/* SPDX-License-Identifier: GPL-2.0-only */
/* Units, limits and arithmetic, for BPF and for the host. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

/* BPF has no calls with more than five arguments. */
#define INLINE static inline __attribute__((always_inline, unused))

#define USEC 1000ULL
#define MSEC (1000 * USEC)
#define SECOND (1000 * MSEC)

#define MAX_CPUS 1024
#define MAX_VMS 4096
#define MAX_VCPU_IDS 4096 /* KVM's ids are sparse: up to four for each of 1024 vCPUs */
#define MAX_SERVICES 1024 /* with a floor */
#define MAX_GROUPS 65536
#define MAX_DEPTH 16

INLINE __u64 lesser(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

INLINE __u64 greater(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

/* a - b, or 0. Another CPU may have read the clock later than this one did. */
INLINE __u64 excess(__u64 a, __u64 b)
{
	return a > b ? a - b : 0;
}

INLINE __s64 least(__s64 a, __s64 b)
{
	return a < b ? a : b;
}

INLINE __s64 most(__s64 a, __s64 b)
{
	return a > b ? a : b;
}

/* Adds a value to a digest, by which a change to any of several is noticed. */
INLINE __u64 digest_add(__u64 digest, __u64 value)
{
	return digest * 1000003 + value;
}
