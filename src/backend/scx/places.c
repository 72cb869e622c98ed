// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/places.h"

#include <errno.h>
#include <limits.h>

#include "base/array.h"

/* Smaller caches of one node count as one, so that a search reads few idle sets. */
#define MIN_CACHE_CPUS 4

static bool share_node(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return a->node == b->node;
}

/* With sub-NUMA clustering a cache spans nodes. The part in each then counts as one. */
static bool share_cache(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return a->node == b->node && a->cache == b->cache;
}

static bool share_core(const struct topology_cpu *a, const struct topology_cpu *b)
{
	return share_cache(a, b) && a->core == b->core;
}

/* The topology is sorted, so what shares anything is adjacent. */
static size_t end_of(const struct topology *topology, size_t first,
		     bool (*share)(const struct topology_cpu *, const struct topology_cpu *))
{
	size_t end = first + 1;

	while (end < topology->nr_cpus && share(&topology->cpus[first], &topology->cpus[end]))
		end++;
	return end;
}

/* A node that is too large is split evenly: between caches if it can be, or else between cores. */
static size_t end_of_domain(const struct topology *topology, size_t first)
{
	const size_t size = end_of(topology, first, share_node) - first;
	const size_t nr_parts = (size + DOMAIN_CPUS - 1) / DOMAIN_CPUS;
	const size_t even = first + (size + nr_parts - 1) / nr_parts;
	size_t end = end_of(topology, first, share_cache);

	if (end - first > DOMAIN_CPUS) {
		for (end = even;
		     end > first + 1 && share_core(&topology->cpus[end - 1], &topology->cpus[end]);)
			end--;
		return end;
	}
	while (end < even) {
		const size_t next = end_of(topology, end, share_cache);

		if (next - first > DOMAIN_CPUS || (next > even && next - even > even - end))
			break;
		end = next;
	}
	return end;
}

static void add_cpu(struct cpu_set *set, unsigned int cpu)
{
	set->words[cpu / 64] |= bitmap_bit(cpu);
}

static void add_caches(const struct topology *topology, size_t first, size_t end,
		       struct layout *layout)
{
	for (size_t from = first, to; from < end; from = to) {
		__u64 cache = 0;

		for (to = from; to < end && to - from < MIN_CACHE_CPUS;)
			to = lesser(end_of(topology, to, share_cache), end);
		array_for_each(cpu, topology->cpus + from, to - from)
			cache |= layout->places[cpu->cpu].bit;
		array_for_each(cpu, topology->cpus + from, to - from) {
			layout->places[cpu->cpu].cache = cache;
			layout->places[cpu->cpu].first_of_cache = topology->cpus[from].cpu;
		}
	}
}

static unsigned int distance_of(const struct topology *topology, const struct extent *from,
				const struct extent *to)
{
	if (from->node == to->node)
		return 0;
	return 1 + (from->node < MAX_NODES && to->node < MAX_NODES
			    ? topology->distances[from->node][to->node]
			    : 0);
}

/* Each ring adds the domains at the next distance. */
static void add_rings(const struct topology *topology, struct layout *layout, struct extent *extent)
{
	unsigned int radius = 0;

	array_for_each(ring, extent->rings, NR_RINGS) {
		unsigned int next = UINT_MAX;

		array_for_each(other, layout->domains, layout->nr_domains) {
			const unsigned int distance = distance_of(topology, extent, other);

			if (distance <= radius)
				*ring |= bitmap_bit(other - layout->domains);
			else
				next = lesser(next, distance);
		}
		radius = next;
	}
}

static void add_domain(const struct topology *topology, size_t first, size_t end,
		       struct layout *layout)
{
	struct extent *extent = &layout->domains[layout->nr_domains];
	const struct topology_cpu *core = &topology->cpus[first];

	extent->node = core->node;
	array_for_each(cpu, topology->cpus + first, end - first) {
		core = share_core(core, cpu) ? core : cpu;
		layout->places[cpu->cpu] = (struct place){ .domain = layout->nr_domains,
							   .index = extent->size,
							   .first_thread = core->cpu,
							   .next_thread = core->cpu,
							   .nohz_full = cpu->nohz_full,
							   .bit = bitmap_bit(extent->size) };
		array_for_each(thread, core, cpu - core + 1)
			layout->places[thread->cpu].core =
				layout->places[core->cpu].core | bitmap_bit(extent->size);
		if (core != cpu)
			layout->places[cpu[-1].cpu].next_thread = cpu->cpu;
		layout->has_smt |= core != cpu;
		layout->has_slow |= cpu->slow;
		layout->has_nohz_full |= cpu->nohz_full;
		extent->slow |= cpu->slow ? bitmap_bit(extent->size) : 0;
		extent->cpu_at[extent->size++] = cpu->cpu;
		add_cpu(&extent->cpus, cpu->cpu);
	}
	add_caches(topology, first, end, layout);
	layout->has_nodes |= extent->node != layout->domains[0].node;
	layout->nr_domains++;
}

int places_from_topology(const struct topology *topology, struct layout *layout)
{
	array_for_each(cpu, topology->cpus, topology->nr_cpus)
		layout->nr_cpu_ids = greater(layout->nr_cpu_ids, cpu->cpu + 1ULL);
	if (layout->nr_cpu_ids > MAX_CPUS)
		return -E2BIG;
	layout->nr_cpus = topology->nr_cpus;

	for (size_t first = 0, end; first < topology->nr_cpus; first = end) {
		if (layout->nr_domains == MAX_DOMAINS)
			return -E2BIG;
		end = end_of_domain(topology, first);
		add_domain(topology, first, end, layout);
	}
	array_for_each(extent, layout->domains, layout->nr_domains)
		add_rings(topology, layout, extent);
	return 0;
}

__u64 places_domains_on(const struct layout *layout, __u64 nodes)
{
	__u64 domains = 0;

	for (unsigned int domain = 0; domain < layout->nr_domains; domain++)
		domains |=
			nodes & bitmap_bit(layout->domains[domain].node) ? bitmap_bit(domain) : 0;
	return count_bits(domains) == layout->nr_domains ? 0 : domains;
}
