/* SPDX-License-Identifier: GPL-2.0-only */
/* What a host's VMs want, against the CPUs that they may use. All figures are in CPUs. */
#pragma once

#include "stats/demand.h"

#define MAX_BOTTLENECKS 64

/* Some CPUs, and what cannot go elsewhere. */
struct pool {
	cpu_set_t cpus;
	int node;      /* whose CPUs they are, or -1 */
	double demand; /* of VMs, and what the host's own tasks use */
	double others; /* the latter */
};

struct capacity {
	struct pool host;
	struct range demand;			  /* within which host.demand lies */
	struct pool bottlenecks[MAX_BOTTLENECKS]; /* parts of the host; the fullest first */
	size_t nr_bottlenecks, nr_unlisted;
	size_t nr_unmeasured; /* VMs whose waiting is unknown, so that they count as they ran */
	const struct snapshot_vm **moves; /* the VMs to move away */
	size_t nr_moves;
	double unrelieved; /* lacking even then, for the host's tasks and VMs that cannot move */
};

static inline double pool_headroom(const struct pool *pool)
{
	return CPU_COUNT(&pool->cpus) - pool->demand;
}

/* By more than the estimate's noise, and the little that any host runs itself. */
static inline double pool_excess(const struct pool *pool)
{
	return -pool_headroom(pool) - 0.05 - 0.01 * CPU_COUNT(&pool->cpus);
}

/* These return 0 or -ENOMEM. The moves come after the pools. */
int capacity_measure(const struct snapshot *snapshot, struct capacity *ret);
int capacity_measure_pool(const struct snapshot *snapshot, const cpu_set_t *cpus, struct pool *ret);
int capacity_choose_moves(const struct snapshot *snapshot, struct capacity *capacity);
void capacity_free(struct capacity *capacity);
