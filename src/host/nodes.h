/* SPDX-License-Identifier: GPL-2.0-only */
/* The NUMA nodes' CPUs, distances and memory, and who else moves pages. Each call reads below root.
 */
#pragma once

#include <sched.h>

#include "stats/memory.h"

struct node_memory {
	uint64_t bytes;
	uint64_t room_bytes;	  /* that can be taken with no reclaim, and a margin */
	uint64_t huge_room_bytes; /* the part that is free in blocks as large as a huge page */
	uint64_t kept_bytes;	  /* free, but not for us; they may all be such blocks */
};

/* Gives each node's online CPUs, and returns the nodes that have any. */
uint64_t nodes_read_cpus(const char *root, cpu_set_t cpus[MAX_NODES]);

/* Gives the distance from each node to each, and leaves alone what it cannot read. */
void nodes_read_distances(const char *root, uint8_t distances[MAX_NODES][MAX_NODES]);

/* Returns 0 or a negative errno. */
int nodes_read_memory(const char *root, struct node_memory nodes[MAX_NODES]);

/* Why we must not stand in for the kernel's NUMA balancing, or NULL. It reads all of /proc. */
const char *nodes_why_not_balance(const char *root);

/* Of a transparent huge page. */
uint64_t nodes_huge_page_size(void);
