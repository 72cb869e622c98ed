// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which VMs to move away: the fewest that relieve every full pool, and then the least memory. A VM
 * that waits seems to want more than it does, so no VM is named for a lack that others have caused.
 */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "stats/capacity.h"

#define MAX_POOLS (MAX_BOTTLENECKS + 1)
/* The search is exact if it ends within so many steps, and otherwise keeps its best. */
#define MAX_STEPS 1000000
#define ROUNDING 1e-6
/* Once the host's own tasks take this part of a pool, nobody can tell if the VMs alone would fit.
 */
#define HOGGED 0.25
/* A part of the host is too small by itself only if its own threads get this much of it. */
#define OWN_USE 0.85
#define LEAST_LACK 0.01

struct candidate {
	const struct snapshot_vm *vm;
	double relief[MAX_POOLS], all_relief;
	double most_from_here[MAX_POOLS]; /* of this candidate and those after it */
	uint64_t least_bytes_from_here;
	bool is_taken, is_best;
};

struct search {
	struct candidate *candidates;
	size_t nr, nr_pools, nr_best;
	double excess[MAX_POOLS];
	bool is_overrun[MAX_BOTTLENECKS];
	uint64_t best_bytes;
	long nr_steps;
};

/* What VMs have confined to a pool. */
struct part {
	double demand, met, variance, withheld;
};

static void add_part(const struct snapshot *snapshot, const struct snapshot_vm *vm,
		     const struct pool *pool, struct part *part)
{
	if (demand_meek_cgroup(snapshot, vm))
		return;
	array_for_each(thread, vm->threads, vm->nr_threads) {
		const cpu_set_t cpus = snapshot_cpus_of(snapshot, &thread->cpus);

		if (thread->demand > 0 && cpus_contain(&pool->cpus, &cpus)) {
			part->demand += thread->demand;
			part->met += fmin(demand_met_of_thread(vm, thread), thread->demand);
			part->withheld += thread->withheld;
			/* One that is nearly always busy, or hardly ever, makes no peaks. */
			part->variance += fmax(thread->demand * (1 - thread->demand) - 0.03, 0);
		}
	}
}

static struct part confined_to(const struct snapshot *snapshot, const struct pool *pool)
{
	struct part all = { 0 };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		add_part(snapshot, vm, pool, &all);
	return all;
}

static bool is_inside(const struct pool *inner, const struct pool *outer)
{
	return inner != outer && cpus_contain(&outer->cpus, &inner->cpus);
}

/* Whether a pool may be full only because threads from a full pool around it crowd in. */
static bool is_overrun(const struct snapshot *snapshot, const struct capacity *capacity,
		       const struct pool *pool)
{
	bool has_full_surroundings = pool_excess(&capacity->host) > 0;

	array_for_each(outer, capacity->bottlenecks, capacity->nr_bottlenecks)
		has_full_surroundings |= is_inside(pool, outer);
	return has_full_surroundings &&
	       confined_to(snapshot, pool).met + pool->others < OWN_USE * CPU_COUNT(&pool->cpus);
}

/*
 * What a pool would lack with only its VMs. Each CPU that the host's tasks take makes the VMs'
 * demand seem up to one CPU higher as well. Of an overrun pool, only what its threads got is sure.
 */
static double lack_of_vms(const struct snapshot *snapshot, const struct capacity *capacity,
			  const struct search *search, const struct pool *pool)
{
	double doubt = 0;

	if (pool->others >= HOGGED * CPU_COUNT(&pool->cpus))
		return 0;
	array_for_each(inner, capacity->bottlenecks, capacity->nr_bottlenecks) {
		if (search->is_overrun[inner - capacity->bottlenecks] && is_inside(inner, pool)) {
			const struct part part = confined_to(snapshot, inner);

			doubt = fmax(doubt, part.demand - part.met);
		}
	}
	/* The doubt is about how many must move, and not about whether any must. */
	return pool_excess(pool) <= 2 * pool->others
		       ? 0
		       : fmax(pool_excess(pool) - 2 * pool->others - doubt, LEAST_LACK);
}

/* Which VMs may be named. */
struct reach {
	double least_relief;
	double most_withheld; /* for each CPU of a VM's demand */
};

/*
 * Notes each VM's relief, and returns what all could do together. What a VM leaves of a shared
 * quota goes to the rest, so those help only once nothing is withheld from them any more.
 */
static double rate_reliefs(const struct snapshot *snapshot, const struct pool *pool,
			   struct search *search, double deviation, struct reach reach,
			   double *ret_withheld)
{
	double sum = 0;

	*ret_withheld = 0;
	array_for_each(candidate, search->candidates, search->nr) {
		struct part own = { 0 };
		double relief;

		add_part(snapshot, candidate->vm, pool, &own);
		relief = own.demand + own.withheld +
			 (deviation > 0 ? own.variance / (2 * deviation) : 0);
		if (own.withheld > reach.most_withheld * own.demand + ROUNDING)
			relief = own.withheld = 0;
		*ret_withheld += own.withheld;
		sum += candidate->relief[search->nr_pools] =
			relief < reach.least_relief ? 0 : relief;
	}
	return sum - *ret_withheld;
}

/* Threads that come and go still wait on CPUs that are just full, so they get a deviation more. */
static void add_pool(const struct snapshot *snapshot, const struct pool *pool,
		     struct search *search, struct capacity *capacity)
{
	/* Taking an idle VM away is no help, unless the host is full of them. */
	static const struct reach reaches[] = { { 0.05, 0 },   { 0.05, 0.5 }, { 0.05, 2 },
						{ 0.05, 1e6 }, { 0, 0 },      { 0, 1e6 } };
	const double lack = lack_of_vms(snapshot, capacity, search, pool);
	double deviation, movable = 0, withheld;
	struct reach best = reaches[0];

	if (lack <= 0) {
		capacity->unrelieved = fmax(capacity->unrelieved, pool_excess(pool));
		return;
	}
	deviation = sqrt(confined_to(snapshot, pool).variance);
	array_for_each(reach, reaches, ARRAY_SIZE(reaches)) {
		const double own = movable < lack ? rate_reliefs(snapshot, pool, search, deviation,
								 *reach, &withheld)
						  : 0;

		if (reach == reaches || own - movable > fabs(lack - movable) / 4) {
			best = *reach;
			movable = own;
		}
	}
	rate_reliefs(snapshot, pool, search, deviation, best, &withheld);
	array_for_each(candidate, search->candidates, search->nr)
		candidate->all_relief += candidate->relief[search->nr_pools];
	search->excess[search->nr_pools++] = fmin(lack + deviation, movable) + withheld;
	capacity->unrelieved = fmax(capacity->unrelieved, lack - movable);
}

static void take(struct search *search, struct candidate *candidate, bool taken)
{
	candidate->is_taken = taken;
	for (size_t n = 0; n < search->nr_pools; n++)
		search->excess[n] += taken ? -candidate->relief[n] : candidate->relief[n];
}

/* At least so many more are needed, of the candidates from @next on. */
static double fewest_needed(const struct search *search, size_t next)
{
	double fewest = 0;

	for (size_t n = 0; n < search->nr_pools; n++) {
		const double most =
			next < search->nr ? search->candidates[next].most_from_here[n] : 0;

		if (search->excess[n] > ROUNDING)
			fewest = fmax(fewest, most > 0 ? ceil((search->excess[n] - ROUNDING) / most)
						       : INFINITY);
	}
	return fewest;
}

static bool helps(const struct search *search, const struct candidate *candidate)
{
	for (size_t n = 0; n < search->nr_pools; n++)
		if (search->excess[n] > ROUNDING && candidate->relief[n] > 0)
			return true;
	return false;
}

/* The largest come first, so the first answer is the greedy one. */
static void explore(struct search *search, size_t next, size_t nr_taken, uint64_t bytes)
{
	if (fewest_needed(search, next) == 0) {
		if (nr_taken < search->nr_best || bytes < search->best_bytes) {
			array_for_each(candidate, search->candidates, search->nr)
				candidate->is_best = candidate->is_taken;
			search->nr_best = nr_taken;
			search->best_bytes = bytes;
		}
		return;
	}
	for (; next < search->nr && search->nr_steps++ < MAX_STEPS; next++) {
		struct candidate *candidate = &search->candidates[next];
		const double needed = fewest_needed(search, next);
		const double nr = (double)nr_taken + needed, nr_best = (double)search->nr_best;

		if (nr > nr_best ||
		    (nr == nr_best && bytes + (uint64_t)needed * candidate->least_bytes_from_here >=
					      search->best_bytes))
			break;
		if (!helps(search, candidate))
			continue;
		take(search, candidate, true);
		explore(search, next + 1, nr_taken + 1, bytes + candidate->vm->memory_bytes);
		take(search, candidate, false);
	}
}

/* A search that was cut short may have taken some for one pool that later ones have relieved. */
static void drop_needless(struct search *search)
{
	array_for_each(candidate, search->candidates, search->nr)
		if (candidate->is_best)
			take(search, candidate, true);
	for (size_t i = search->nr; i--;) {
		struct candidate *candidate = &search->candidates[i];

		if (!candidate->is_taken)
			continue;
		take(search, candidate, false);
		if (helps(search, candidate))
			take(search, candidate, true);
	}
}

static int by_relief(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->all_relief, a->all_relief) ?: COMPARE(a->vm->pid, b->vm->pid);
}

static void find_bounds(struct search *search)
{
	for (size_t i = search->nr; i--;) {
		struct candidate *own = &search->candidates[i];
		const struct candidate *next = i + 1 < search->nr ? own + 1 : NULL;

		own->least_bytes_from_here = lesser(
			own->vm->memory_bytes, next ? next->least_bytes_from_here : UINT64_MAX);
		for (size_t n = 0; n < search->nr_pools; n++)
			own->most_from_here[n] =
				fmax(own->relief[n], next ? next->most_from_here[n] : 0);
	}
}

int capacity_choose_moves(const struct snapshot *snapshot, struct capacity *capacity)
{
	AUTO_FREE struct candidate *candidates = NULL;
	struct search search = { .best_bytes = UINT64_MAX };
	int err = 0;

	if (pool_excess(&capacity->host) <= 0 && !capacity->nr_bottlenecks)
		return 0;
	candidates = search.candidates = calloc(snapshot->nr_vms + 1, sizeof(*candidates));
	if (!candidates)
		return -ENOMEM;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (!vm->has_device && !demand_gives_way(snapshot, vm))
			candidates[search.nr++].vm = vm;
	for (size_t i = 0; i < capacity->nr_bottlenecks; i++)
		search.is_overrun[i] = is_overrun(snapshot, capacity, &capacity->bottlenecks[i]);
	if (pool_excess(&capacity->host) > 0)
		add_pool(snapshot, &capacity->host, &search, capacity);
	for (size_t i = 0; i < capacity->nr_bottlenecks; i++)
		if (!search.is_overrun[i])
			add_pool(snapshot, &capacity->bottlenecks[i], &search, capacity);
	array_sort(candidates, search.nr, sizeof(*candidates), by_relief);
	find_bounds(&search);
	search.nr_best = search.nr;
	explore(&search, 0, 0, 0);
	drop_needless(&search);
	array_for_each(candidate, candidates, search.nr)
		if (!err && candidate->is_taken)
			err = ARRAY_APPEND(capacity->moves, capacity->nr_moves, candidate->vm);
	return err;
}
