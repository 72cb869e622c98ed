/* SPDX-License-Identifier: GPL-2.0-only */
/* The online CPUs, and what they share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "stats/memory.h"

/* Cores and caches are labels: equal where two CPUs share one, and otherwise arbitrary. */
struct topology_cpu {
	unsigned int cpu;
	unsigned int core;
	unsigned int cache; /* the last level */
	unsigned int node;
	bool slow; /* an efficiency core */
	bool nohz_full;
};

struct topology {
	struct topology_cpu *cpus; /* sorted by node, cache, core, then CPU number */
	size_t nr_cpus;
	unsigned char distances[MAX_NODES][MAX_NODES]; /* the firmware's; 0 where it gives none */
};

/* Reads sysfs below root, which is "/" on a real host. Returns 0 or a negative errno. */
int topology_read(const char *root, struct topology *ret);
void topology_free(struct topology *topology);
