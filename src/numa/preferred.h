/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Chooses a process's preferred nodes: the NUMA nodes on which its threads should run and its pages
 * should lie. This file reads and changes nothing.
 */
#pragma once

#include <sched.h>

#include "host/nodes.h"

/* Once this part of a process's memory is on its preferred nodes, the rest need not move. */
#define LOCAL_ENOUGH 0.95

/* What each node has to offer. */
struct numa_host {
	cpu_set_t cpus[MAX_NODES];
	uint8_t distances[MAX_NODES][MAX_NODES]; /* as the firmware gives them */
	struct node_memory memory[MAX_NODES];	 /* less the pages that are on their way there */
	double load[MAX_NODES]; /* in CPUs, of the processes that prefer the node */
};

/* What a process needs, and where it is now. */
struct numa_demand {
	unsigned int nr_cpus;	/* that it may use at once */
	cpu_set_t cpus;		/* that its affinity allows */
	uint64_t allowed_nodes; /* for its memory */
	uint64_t bytes;		/* resident */
	struct memory_sample memory;
	double load;	    /* in CPUs */
	uint64_t preferred; /* so far; 0 for none */
};

/* Adds @load to the host, in equal parts on each of @nodes. */
void preferred_add_load(struct numa_host *host, uint64_t nodes, double load);

/*
 * Returns the fewest nearby nodes that hold a process, whose load @host leaves out. The process
 * keeps nodes that still suit it, unless it @may_leave and that clearly evens out the load. Returns
 * 0 and a reason if no nodes will do.
 */
uint64_t preferred_choose(const struct numa_host *host, const struct numa_demand *demand,
			  bool may_leave, const char **ret_why_not);

/* The nodes that have any of @cpus. */
uint64_t preferred_nodes_of(const struct numa_host *host, const cpu_set_t *cpus);

/* One of a VM's virtual nodes. */
struct numa_share {
	uint64_t allowed_nodes; /* by its vCPUs' affinity and the VM's cpuset */
	struct memory_sample memory;
	uint64_t nodes; /* the result; 0 if none is allowed */
};

/*
 * Deals a VM's preferred nodes out to its virtual nodes, as evenly as their pins allow. Of the even
 * ways it takes one that leaves many pages where they are.
 */
void preferred_deal(uint64_t nodes, struct numa_share *shares, size_t nr_shares);
