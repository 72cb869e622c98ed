/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How much load can be added before the VMs' steal passes MOST_STEAL. Steal is here the part of the
 * time for which vCPUs wait for a CPU, as a mean in which each counts by its demand. Idle vCPUs
 * thus hide nothing, and neither spare VMs nor the time that a cap holds a VM add to it.
 */
#pragma once

#include "stats/capacity.h"

#define MOST_STEAL 0.05

/* A VM that might be added. */
struct newcomer {
	unsigned int nr_vcpus;
	double duty; /* of each vCPU: the part of the time for which it works */
};

struct forecast {
	double steal;
	struct range range; /* from no wait being made up for, to all */
	bool has_cpus;	    /* for the load, besides what is reserved */
	bool fits;	    /* even at the top of the range */
};

/* Amounts are in CPUs. */
struct room {
	cpu_set_t cpus; /* that a new VM may use */
	int nr_cores;
	size_t nr_vcpus;     /* of the VMs that may use them */
	double steal;	     /* as measured */
	double idle_reserve; /* reserved, and not used */
	double amount;
	struct forecast with_newcomers;
};

/*
 * The room beside the load of @then, on the host as it is in @now. VMs that have come since add
 * their load. The two may be the same. Returns 0 or -ENOMEM.
 */
int room_measure(const struct snapshot *then, const struct snapshot *now,
		 const struct newcomer *newcomers, size_t nr_newcomers, struct room *ret);

/* vCPUs for each CPU. */
static inline double room_overcommit(const struct room *room)
{
	return (double)room->nr_vcpus / (CPU_COUNT(&room->cpus) ?: 1);
}
