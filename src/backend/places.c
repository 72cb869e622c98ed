/* SPDX-License-Identifier: GPL-2.0-only */
#include "backend/places.h"

#include <errno.h>

static bool share_node(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return a->node == b->node;
}

/* With sub-NUMA clustering a cache spans nodes. The part in each then counts as one. */
static bool share_cache(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return share_node(a, b) && a->cache == b->cache;
}

static bool share_core(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return share_cache(a, b) && a->core == b->core;
}

static struct range range_around(const struct topology *topology, size_t rank,
				 bool (*share)(const struct topology_cpu *,
					       const struct topology_cpu *))
{
	const struct topology_cpu *cpus = topology->cpus;
	size_t first = rank, end = rank + 1;

	while (first > 0 && share(&cpus[first - 1], &cpus[rank]))
		first--;
	while (end < topology->nr_cpus && share(&cpus[end], &cpus[rank]))
		end++;
	return (struct range){ first, end - first };
}

int places_from_topology(const struct topology *topology, struct settings *settings)
{
	unsigned int nr_cpu_ids = 0;

	for (size_t rank = 0; rank < topology->nr_cpus; rank++)
		nr_cpu_ids = greater(nr_cpu_ids, topology->cpus[rank].cpu + 1ULL);
	if (nr_cpu_ids > MAX_CPUS)
		return -E2BIG;

	for (size_t rank = 0; rank < topology->nr_cpus; rank++) {
		unsigned int cpu = topology->cpus[rank].cpu;

		settings->cpu_of_rank[rank] = cpu;
		settings->places[cpu] = (struct place){
			.cache = range_around(topology, rank, share_cache),
			.node = range_around(topology, rank, share_node),
			.rank = rank,
			.nr_cpus = topology->nr_cpus,
			.thread = rank - range_around(topology, rank, share_core).first,
		};
	}
	settings->has_nodes = range_around(topology, 0, share_node).count < topology->nr_cpus;
	settings->nr_cpus = topology->nr_cpus;
	settings->nr_cpu_ids = nr_cpu_ids;
	return 0;
}
