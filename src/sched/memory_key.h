/* SPDX-License-Identifier: GPL-2.0-only */
/* How the daemon names the threads that it wants beside some memory. */
#pragma once

#include "sched/prelude.h"

#define WHOLE_PROCESS (-1)

struct memory_key {
	__u32 pid;
	__s32 vcpu; /* a vCPU's index, or WHOLE_PROCESS for each thread that has no key of its own
		     */
};

_Static_assert(sizeof(struct memory_key) == 8, "shared with BPF");
