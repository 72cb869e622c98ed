/* SPDX-License-Identifier: GPL-2.0-only */
/* What a VM or a thread did between two snapshots. */
#pragma once

#include <stddef.h>

/* Shares are of the time that passed, from 0 to 1. A VM's are means over its vCPUs unless noted. */
enum figure_id {
	FIGURE_RUN,
	FIGURE_WAIT,	     /* for a CPU */
	FIGURE_WORST_WAIT,   /* of a VM's vCPUs */
	FIGURE_HELD,	     /* by a quota */
	FIGURE_POLL,	     /* the part of FIGURE_RUN spent polling for a halted vCPU */
	FIGURE_STACKED,	     /* runnable on the same CPU as a sibling; a VM's is its worst */
	FIGURE_SPINS,	     /* a second; a VM's is the sum */
	FIGURE_BOOSTS,	     /* likewise */
	FIGURE_IO_RUN,	     /* summed over a VM's other threads */
	FIGURE_IO_WAIT,	     /* the worst of those */
	FIGURE_REMOTE,	     /* of a VM's memory: on other nodes than those on which it runs */
	FIGURE_MEMORY_STALL, /* in which some thread of a VM stood still for want of memory */
	NR_FIGURES,
};

/* Which of them a VM, a vCPU and any other thread has. */
#define ALL_FIGURES ((1U << NR_FIGURES) - 1)
#define THREAD_FIGURES (1U << FIGURE_RUN | 1U << FIGURE_WAIT | 1U << FIGURE_HELD)
#define VCPU_FIGURES                                                                            \
	(ALL_FIGURES & ~(1U << FIGURE_WORST_WAIT | 1U << FIGURE_IO_RUN | 1U << FIGURE_IO_WAIT | \
			 1U << FIGURE_REMOTE | 1U << FIGURE_MEMORY_STALL))

/* Any cgroup stalls a little, as it reclaims its page cache. */
#define LEAST_MEMORY_STALL 0.01

struct figure {
	double value;	     /* 0 if it is unavailable */
	const char *why_not; /* NULL if it is available; a literal, or the snapshot's */
};

static inline struct figure figure_of(double value)
{
	return (struct figure){ value, NULL };
}

static inline struct figure figure_unavailable(const char *why_not)
{
	return (struct figure){ 0, why_not };
}
