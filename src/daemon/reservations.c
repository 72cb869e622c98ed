// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/reservations.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "sched/terms.h"

/* A set of CPUs, and what is left there for the reservations that are confined to it. */
struct pool {
	cpu_set_t cpus;
	unsigned int room;
};

struct pools {
	struct pool *items;
	size_t nr;
};

static void pools_free(struct pools *pools)
{
	free(pools->items);
}

static int add_pool(struct pools *pools, const cpu_set_t *cpus)
{
	const struct pool pool = { *cpus,
				   CPU_COUNT(cpus) * RESERVE_CPU * RESERVABLE_PERCENT / 100 };

	array_for_each(each, pools->items, pools->nr)
		if (CPU_EQUAL(&each->cpus, cpus))
			return 0;
	return ARRAY_APPEND(pools->items, pools->nr, pool);
}

/* Masks that overlap can be too small together, although each is large enough by itself. */
static int add_unions(struct pools *pools, size_t nr_masks, cpu_set_t cpus)
{
	int err = 0;

	for (size_t i = 0; !err && i < nr_masks; i++) {
		const cpu_set_t *mask = &pools->items[i].cpus;

		if (!cpus_intersect(&cpus, mask) || cpus_contain(&cpus, mask) ||
		    cpus_contain(mask, &cpus))
			continue;
		CPU_OR(&cpus, &cpus, mask);
		err = add_pool(pools, &cpus);
	}
	return err;
}

/* The first pool is the whole host. */
static int find_pools(struct pools *pools, struct reservation **all, size_t nr,
		      const cpu_set_t *online)
{
	int err = add_pool(pools, online);

	array_for_each(each, all, nr) {
		CPU_AND(&(*each)->cpus, &(*each)->cpus, online);
		if (!CPU_COUNT(&(*each)->cpus))
			(*each)->cpus = *online;
		err = err ?: add_pool(pools, &(*each)->cpus);
	}
	for (size_t i = 0, nr_masks = pools->nr; !err && i < nr_masks; i++)
		err = add_unions(pools, nr_masks, pools->items[i].cpus);
	return err;
}

/* Returns how much of @wanted there was room for. */
static unsigned int take(struct pools *pools, const struct reservation *reservation,
			 unsigned int wanted)
{
	const unsigned int cost = 1 + reservation->takes_cores;

	array_for_each(pool, pools->items, wanted ? pools->nr : 0)
		if (cpus_contain(&pool->cpus, &reservation->cpus))
			wanted = lesser(wanted, pool->room / cost);
	array_for_each(pool, pools->items, wanted ? pools->nr : 0)
		if (cpus_contain(&pool->cpus, &reservation->cpus))
			pool->room -= wanted * cost;
	return wanted;
}

static int by_age(const void *a, const void *b)
{
	return COMPARE((*(struct reservation *const *)a)->since,
		       (*(struct reservation *const *)b)->since);
}

int reservations_fit(struct reservation **all, size_t nr, const cpu_set_t *online)
{
	AUTO(pools_free) struct pools pools = { 0 };

	if (find_pools(&pools, all, nr, online) || !pools.items)
		return -ENOMEM;
	array_sort(all, nr, sizeof(struct reservation *), by_age);
	array_for_each(each, all, nr)
		(*each)->granted = take(&pools, *each, lesser((*each)->granted, (*each)->asked));
	array_for_each(each, all, nr)
		(*each)->granted += take(&pools, *each, (*each)->asked - (*each)->granted);
	return (int)pools.items[0].room;
}
