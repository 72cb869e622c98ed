// SPDX-License-Identifier: GPL-2.0-only
#include "stats/capacity.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "stats/demand.h"
#include "stats/queue.h"

#define SPREAD_ROUNDS 48

/* The threads of VMs that have one mask. */
struct crowd {
	cpu_set_t cpus;
	double demand;
};

struct census {
	struct crowd *crowds;
	size_t nr_crowds;
	double *others; /* each CPU's use, less that of the VMs' threads last seen there */
	double all_others;
};

static void census_free(struct census *census)
{
	free(census->crowds);
	free(census->others);
}

static int add_crowd(struct census *census, const cpu_set_t *cpus, double demand)
{
	array_for_each(crowd, census->crowds, census->nr_crowds) {
		if (CPU_EQUAL(&crowd->cpus, cpus)) {
			crowd->demand += demand;
			return 0;
		}
	}
	return ARRAY_APPEND(census->crowds, census->nr_crowds, ((struct crowd){ *cpus, demand }));
}

static void spread(const struct crowd *crowd, int nr_cpus, const double *pulls, double *loads)
{
	double pull = 0;

	for (int cpu = 0; cpu < nr_cpus; cpu++)
		pull += CPU_ISSET(cpu, &crowd->cpus) ? pulls[cpu] : 0;
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		loads[cpu] += CPU_ISSET(cpu, &crowd->cpus) ? crowd->demand * pulls[cpu] / pull : 0;
}

/* Those that stay overloaded as each crowd leans, round by round, towards its quieter CPUs. */
static cpu_set_t find_full(const cpu_set_t *online, const struct census *census)
{
	double pulls[CPU_SETSIZE], loads[CPU_SETSIZE];
	cpu_set_t full = *online;
	int nr_cpus = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		pulls[cpu] = 1;
		nr_cpus = CPU_ISSET(cpu, online) ? cpu + 1 : nr_cpus;
	}
	for (int round = 0; round < SPREAD_ROUNDS && CPU_COUNT(&full); round++) {
		for (int cpu = 0; cpu < nr_cpus; cpu++)
			loads[cpu] = fmin(fmax(census->others[cpu], 0), census->all_others);
		array_for_each(crowd, census->crowds, census->nr_crowds)
			if (!CPU_EQUAL(&crowd->cpus, online))
				spread(crowd, nr_cpus, pulls, loads);
		CPU_ZERO(&full);
		for (int cpu = 0; cpu < nr_cpus; cpu++) {
			pulls[cpu] /= fmax(loads[cpu], 0.1);
			if (loads[cpu] > 1)
				CPU_SET(cpu, &full);
		}
	}
	return full;
}

/* Masks that overlap can be short of CPUs together, although none is by itself. */
static int add_unions(const struct snapshot *snapshot, struct census *census)
{
	const size_t nr = census->nr_crowds;
	cpu_set_t full = find_full(&snapshot->online, census);
	int err = 0;

	for (size_t i = 0; !err && i < nr; i++) {
		cpu_set_t all = census->crowds[i].cpus, before = { 0 };

		if (!cpus_contain(&full, &all) || CPU_EQUAL(&all, &snapshot->online))
			continue;
		while (!CPU_EQUAL(&all, &before)) {
			before = all;
			array_for_each(other, census->crowds, nr)
				if (cpus_intersect(&other->cpus, &all) &&
				    cpus_contain(&full, &other->cpus) &&
				    !CPU_EQUAL(&other->cpus, &snapshot->online))
					CPU_OR(&all, &all, &other->cpus);
		}
		CPU_XOR(&full, &full, &all);
		err = add_crowd(census, &all, 0);
	}
	return err;
}

/* In CPUs. A history keeps only the busy tasks. Kernel threads are left out, as some are a VM's. */
static double run_of_processes(const struct snapshot *snapshot)
{
	double run = 0;

	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		if (!process->kernel && !snapshot_find_vm(snapshot, process->pid))
			run += process->run;
	array_for_each(task, snapshot->tasks, snapshot->nr_processes ? 0 : snapshot->nr_tasks)
		run += task->kernel ? 0 : task->run;
	return run;
}

/*
 * Linux 7.3 counts about half a tick as idle in /proc/stat for each burst of work that follows a
 * long sleep, while a thread's own run time is exact. What the VMs leave of the busy time is then
 * too little by all of their bursts' losses, so the processes' own account is the least it can be.
 */
static void make_up_others(const struct snapshot *snapshot, struct census *census)
{
	const double missing = run_of_processes(snapshot) - census->all_others;
	double busy = 0;

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		busy += cpu->busy;
	if (missing <= 0 || busy <= 0)
		return;
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		census->others[cpu->id] += missing * cpu->busy / busy;
	census->all_others += missing;
}

static int take_census(const struct snapshot *snapshot, struct census *census)
{
	int err = 0;

	census->others = calloc(CPU_SETSIZE, sizeof(*census->others));
	if (!census->others)
		return -ENOMEM;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const bool counts = !demand_meek_cgroup(snapshot, vm);

		array_for_each(thread, vm->threads, vm->nr_threads) {
			const cpu_set_t cpus = snapshot_cpus_of(snapshot, &thread->cpus);

			census->others[thread->look.cpu % CPU_SETSIZE] -=
				thread->figures[FIGURE_RUN].value;
			if (!err && counts && thread->demand > 0)
				err = add_crowd(census, &cpus, thread->demand);
		}
	}
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus) {
		census->others[cpu->id] += cpu->busy;
		census->all_others += census->others[cpu->id];
	}
	make_up_others(snapshot, census);
	census->all_others = fmax(census->all_others, 0);
	return err ?: add_unions(snapshot, census);
}

static struct pool measure(const struct snapshot *snapshot, const struct census *census,
			   const cpu_set_t *cpus)
{
	struct pool pool = { .cpus = *cpus, .node = -1 };
	double others = 0;

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		if (CPU_ISSET(cpu->id, cpus))
			others += census->others[cpu->id];
	/* A VM's thread that has moved on leaves its time behind. */
	pool.demand = pool.others = fmin(fmax(others, 0), census->all_others);
	array_for_each(crowd, census->crowds, census->nr_crowds)
		pool.demand += cpus_contain(cpus, &crowd->cpus) ? crowd->demand : 0;
	array_for_each(node, snapshot->nodes, snapshot->nr_nodes)
		if (snapshot->nr_nodes > 1 && CPU_EQUAL(&node->cpus, cpus))
			pool.node = node->id;
	return pool;
}

static void add_bottleneck(struct capacity *capacity, const struct pool *pool)
{
	size_t place = 0;

	while (place < capacity->nr_bottlenecks &&
	       pool_headroom(&capacity->bottlenecks[place]) <= pool_headroom(pool))
		place++;
	capacity->nr_unlisted += capacity->nr_bottlenecks == MAX_BOTTLENECKS;
	if (place == MAX_BOTTLENECKS)
		return;
	capacity->nr_bottlenecks += capacity->nr_bottlenecks < MAX_BOTTLENECKS;
	memmove(&capacity->bottlenecks[place + 1], &capacity->bottlenecks[place],
		(capacity->nr_bottlenecks - 1 - place) * sizeof(*pool));
	capacity->bottlenecks[place] = *pool;
}

/* The mean speed of what runs, if the threads of a core are busy independently of each other. */
static double speed_on_shared_cores(const struct snapshot *snapshot)
{
	double busy = 0, shared = 0;

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus) {
		double alone = 1;

		array_for_each(sibling, snapshot->cpus, cpu->core ? snapshot->nr_cpus : 0)
			if (sibling != cpu && sibling->core == cpu->core)
				alone *= 1 - sibling->busy;
		busy += cpu->busy;
		shared += cpu->busy * (1 - alone);
	}
	return busy > 0 ? 1 - (1 - SHARED_CORE_SPEED) * shared / busy : 1;
}

int capacity_measure(const struct snapshot *snapshot, struct capacity *ret)
{
	AUTO(census_free) struct census census = { 0 };
	const double speed = speed_on_shared_cores(snapshot);
	int err = take_census(snapshot, &census);

	if (err)
		return err;
	*ret = (struct capacity){ .host = measure(snapshot, &census, &snapshot->online) };
	ret->demand = (struct range){ ret->host.others, ret->host.others };
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		ret->nr_unmeasured += !!vm->figures[FIGURE_WAIT].why_not;
		if (demand_meek_cgroup(snapshot, vm))
			continue;
		ret->demand.least += demand_range(vm).least - demand_due_to_speed(vm, speed);
		ret->demand.most += demand_range(vm).most;
	}
	array_for_each(crowd, census.crowds, census.nr_crowds) {
		const struct pool pool = measure(snapshot, &census, &crowd->cpus);

		if (pool_excess(&pool) > 0 && !CPU_EQUAL(&pool.cpus, &snapshot->online))
			add_bottleneck(ret, &pool);
	}
	return 0;
}

int capacity_measure_pool(const struct snapshot *snapshot, const cpu_set_t *cpus, struct pool *ret)
{
	AUTO(census_free) struct census census = { 0 };
	const int err = take_census(snapshot, &census);

	if (!err)
		*ret = measure(snapshot, &census, cpus);
	return err;
}

void capacity_free(struct capacity *capacity)
{
	free(TAKE(capacity->moves));
}
