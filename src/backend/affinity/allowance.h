/* SPDX-License-Identifier: GPL-2.0-only */
/* CPU time that the affinity backend may spend: a larger host makes it slower, and not dearer. */
#pragma once

#include "sched/prelude.h"

/* What can be saved up, so that one change does not delay the looks that judge it. */
#define ALLOWANCE_MAX_NS (20 * MSEC)

struct allowance {
	__u32 one_in;	    /* of all time */
	__u64 repaid_at_ns; /* when all that was spent will have been earned again */
};

INLINE void allowance_spend(struct allowance *allowance, __u64 cost_ns, __u64 now_ns)
{
	allowance->repaid_at_ns =
		greater(allowance->repaid_at_ns, now_ns) + cost_ns * allowance->one_in;
}

/* From when there is something to spend. */
INLINE __u64 allowance_open_at(const struct allowance *allowance)
{
	return excess(allowance->repaid_at_ns, ALLOWANCE_MAX_NS * allowance->one_in);
}
