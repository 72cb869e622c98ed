/* SPDX-License-Identifier: GPL-2.0-only */
/* The terms on which one VM is scheduled. They change when it runs, and never its share. */
#pragma once

#include "policy/contest.h"

enum vm_class {
	CLASS_NORMAL,
	CLASS_LATENCY,
	CLASS_THROUGHPUT,
	NR_CLASSES,
};

#define TERMS_MIN_TURN_NS (1 * MSEC)
/* Below SUDDEN_AFTER_NS, or whoever waits for such a turn to end would count as overdue. */
#define TERMS_MAX_TURN_NS (16 * MSEC)

/* All zeros for a VM that is scheduled like any other. */
struct terms {
	__u16 turn_us; /* of its vCPUs; 0 for the usual length */
	__u8 class;
	bool opted_out; /* of the mechanisms */
};

_Static_assert(sizeof(struct terms) == 4, "shared with BPF");

/* Quotas are metered on the understanding that no turn is longer than usual. */
POLICY __u16 terms_turn_us(struct terms terms, bool capped)
{
	return capped && terms.turn_us > TURN_NS / USEC ? 0 : terms.turn_us;
}

/*
 * Until when a vCPU that wakes is favoured, given what the io mechanism would grant it. A favour
 * is charged like any other time, and contest.h bounds the lead that it can give.
 */
POLICY __u64 terms_prompt_until(enum vm_class class, __u64 usual, __u64 now)
{
	if (class == CLASS_NORMAL)
		return usual;
	return class == CLASS_LATENCY ? now + PROMPT_NS : 0;
}
