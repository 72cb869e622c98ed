/* SPDX-License-Identifier: GPL-2.0-only */
/* What an operator can choose about how VMs are scheduled. */
#pragma once

#include "sched/prelude.h"

enum vm_class {
	CLASS_NORMAL,
	CLASS_LATENCY,
	CLASS_THROUGHPUT,
	CLASS_SPARE, /* see spare.h */
	NR_CLASSES,
};

#define TERMS_MIN_TURN_NS (1 * MSEC)
#define TERMS_MAX_TURN_NS (16 * MSEC)

#define RESERVE_CPU 1024 /* a whole CPU */

/* All zeros for a VM like any other. Amounts of CPU time are in RESERVE_CPU. */
struct terms {
	__u32 reserve;	/* as far as it fits the host */
	__u32 limit;	/* on all of its threads; 0 for none */
	__u32 baseline; /* what the vCPUs of a spare VM may use as ordinary tasks */
	__u16 turn_us;	/* the slice of its vCPUs; 0 for a slot */
	__u8 class;
	bool opted_out; /* of the mechanisms */
	bool whole_cores;
	__u8 padding[3];
};

_Static_assert(sizeof(struct terms) == 20, "shared with BPF");

/* What a cgroup's weight applies to. */
enum share_by {
	SHARE_BY_KERNEL, /* whichever of the others the default scheduler is nearer to */
	SHARE_BY_VM,	 /* the whole cgroup, once */
	SHARE_BY_VCPU,	 /* each of its busy threads */
	NR_SHARE_RULES,
};
