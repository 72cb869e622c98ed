// SPDX-License-Identifier: GPL-2.0-only
#include "numa/preferred.h"

#include <limits.h>
#include <math.h>

#include "base/array.h"
#include "base/cpus.h"

/* Costs are in load for each CPU. Below this, a node is as good as an empty one. */
#define COMFORTABLE_LOAD 0.75
/* Of moving all of a process's memory. */
#define MOVE_COST 0.25

/* Some nodes, taken together. */
struct candidate {
	uint64_t nodes;
	unsigned int nr_cpus, nr_allowed_cpus;
	uint64_t bytes, room_bytes;
	double load;
};

void preferred_add_load(struct numa_host *host, uint64_t nodes, double load)
{
	for (uint64_t left = nodes; left; left &= left - 1)
		host->load[lowest_bit(left)] += load / count_bits(nodes);
}

/* Among equally near nodes the numbers decide, so that the sets tend to form aligned blocks. */
static unsigned int nearest_to(const struct numa_host *host, unsigned int first, uint64_t nodes)
{
	unsigned int least = UINT_MAX;

	for (; nodes; nodes &= nodes - 1) {
		const unsigned int node = lowest_bit(nodes);

		least = lesser(least, host->distances[first][node] * MAX_NODES + (first ^ node));
	}
	return least % MAX_NODES ^ first;
}

/* The node @first and those of @all that are nearest to it, @size in all. */
static struct candidate candidate_around(const struct numa_host *host,
					 const struct numa_demand *demand, uint64_t all,
					 unsigned int first, unsigned int size)
{
	struct candidate set = { 0 };

	while (size--) {
		const unsigned int node =
			set.nodes ? nearest_to(host, first, all & ~set.nodes) : first;
		cpu_set_t allowed;

		CPU_AND(&allowed, &host->cpus[node], &demand->cpus);
		set.nodes |= bitmap_bit(node);
		set.nr_cpus += CPU_COUNT(&host->cpus[node]);
		set.nr_allowed_cpus += CPU_COUNT(&allowed);
		set.bytes += host->memory[node].bytes;
		set.room_bytes += host->memory[node].room_bytes;
		set.load += host->load[node];
	}
	return set;
}

static bool suits(const struct candidate *set, const struct numa_demand *demand)
{
	return set->nr_allowed_cpus >= lesser(demand->nr_cpus, CPU_COUNT(&demand->cpus)) &&
	       !(set->nodes & ~demand->allowed_nodes) && demand->bytes <= set->bytes / 10 * 9;
}

static double cost_of(const struct candidate *set, const struct numa_demand *demand)
{
	const double remote = 1 - memory_part_on(&demand->memory, set->nodes);

	if (remote > 1 - LOCAL_ENOUGH && remote * (double)demand->bytes > (double)set->room_bytes)
		return INFINITY;
	return fmax((set->load + demand->load) / set->nr_cpus, COMFORTABLE_LOAD) +
	       MOVE_COST * remote;
}

uint64_t preferred_choose(const struct numa_host *host, const struct numa_demand *demand,
			  bool may_leave, const char **ret_why_not)
{
	uint64_t all = 0, best = 0;
	double least = INFINITY;
	bool has_suited = false;

	for (unsigned int node = 0; node < MAX_NODES; node++)
		all |= CPU_COUNT(&host->cpus[node]) ? bitmap_bit(node) : 0;
	for (unsigned int size = 1; size <= count_bits(all) && !has_suited; size++) {
		for (uint64_t left = all; left; left &= left - 1) {
			const struct candidate set =
				candidate_around(host, demand, all, lowest_bit(left), size);

			if (!suits(&set, demand))
				continue;
			has_suited = true;
			if (set.nodes == demand->preferred && !may_leave)
				return set.nodes;
			if (cost_of(&set, demand) < least) {
				least = cost_of(&set, demand);
				best = set.nodes;
			}
		}
	}
	if (!best)
		*ret_why_not = has_suited ? "no node has room for it"
					  : "its cpuset allows no node that holds all of it";
	return best;
}

uint64_t preferred_nodes_of(const struct numa_host *host, const cpu_set_t *cpus)
{
	uint64_t nodes = 0;

	for (unsigned int node = 0; node < MAX_NODES; node++)
		nodes |= cpus_intersect(&host->cpus[node], cpus) ? bitmap_bit(node) : 0;
	return nodes;
}

/* A virtual node and a node that it could be given. */
struct pairing {
	struct numa_share *share;
	unsigned int node;
	unsigned int nr_users; /* of the node so far */
};

static bool goes_before(struct pairing a, struct pairing b)
{
	if (count_bits(a.share->nodes) != count_bits(b.share->nodes))
		return count_bits(a.share->nodes) < count_bits(b.share->nodes);
	if (a.nr_users != b.nr_users)
		return a.nr_users < b.nr_users;
	return memory_part_on(&a.share->memory, bitmap_bit(a.node)) >
	       memory_part_on(&b.share->memory, bitmap_bit(b.node));
}

void preferred_deal(uint64_t nodes, struct numa_share *shares, size_t nr_shares)
{
	unsigned int nr_users[MAX_NODES] = { 0 };

	array_for_each(share, shares, nr_shares) {
		share->nodes = 0;
		if (share->allowed_nodes && !(share->allowed_nodes & nodes))
			nodes |= bitmap_bit(lowest_bit(share->allowed_nodes));
	}
	for (size_t round = greater(nr_shares, count_bits(nodes)); round--;) {
		struct pairing best = { 0 };

		array_for_each(share, shares, nr_shares) {
			for (uint64_t left = nodes & share->allowed_nodes & ~share->nodes; left;
			     left &= left - 1) {
				const struct pairing next = { share, lowest_bit(left),
							      nr_users[lowest_bit(left)] };

				if ((!share->nodes || !next.nr_users) &&
				    (!best.share || goes_before(next, best)))
					best = next;
			}
		}
		if (!best.share)
			return;
		best.share->nodes |= bitmap_bit(best.node);
		nr_users[best.node]++;
	}
}
