// SPDX-License-Identifier: GPL-2.0-only
/* The metrics of demand and room, which need two snapshots. */
#include "report/metrics_tables.h"

#include "base/cpus.h"

static void write_demand(struct metrics_writer *w)
{
	if (w->capacity)
		series_write(w, NULL, NULL,
			     w->vm ? demand_claimed(w->snapshot, w->vm) : w->capacity->host.demand);
}

static void write_headroom(struct metrics_writer *w)
{
	if (w->capacity)
		series_write(w, NULL, NULL, pool_headroom(&w->capacity->host));
}

static void write_bottlenecks(struct metrics_writer *w)
{
	for (size_t i = 0; w->capacity && i < w->capacity->nr_bottlenecks; i++) {
		const struct pool *pool = &w->capacity->bottlenecks[i];

		series_write(w, "cpus", cpus_format(&pool->cpus).text, pool_headroom(pool));
	}
}

static void write_move(struct metrics_writer *w)
{
	bool moves = false;

	for (size_t i = 0; w->capacity && i < w->capacity->nr_moves; i++)
		moves |= w->capacity->moves[i] == w->vm;
	if (w->capacity)
		series_write(w, NULL, NULL, moves);
}

static void write_room(struct metrics_writer *w)
{
	if (w->room)
		series_write(w, NULL, NULL, w->room->amount);
}

static void write_usable(struct metrics_writer *w)
{
	if (w->room)
		series_write(w, NULL, NULL, CPU_COUNT(&w->room->cpus));
}

static void write_steal(struct metrics_writer *w)
{
	if (w->room)
		series_write(w, NULL, NULL, w->room->steal);
}

static void write_overcommit(struct metrics_writer *w)
{
	if (w->room)
		series_write(w, NULL, NULL, room_overcommit(w->room));
}

const struct metric metrics_of_capacity[] = {
	{ "demand_cpus", "gauge", OF_HOST, write_demand,
	  "What the VMs would use if they never waited, and what other tasks use." },
	{ "headroom_cpus", "gauge", OF_HOST, write_headroom,
	  "CPUs less the demand; negative on a full host." },
	{ "bottleneck_headroom_cpus", "gauge", OF_HOST, write_bottlenecks,
	  "The same for a part of the host that is full." },
	{ "vm_demand_cpus", "gauge", OF_VM, write_demand,
	  "What a VM would use if it never waited." },
	{ "vm_should_move", "gauge", OF_VM, write_move,
	  "Whether it is among the VMs to move away to end the waiting." },
	{ "room_cpus", "gauge", OF_HOST, write_room,
	  "Load that can be added before the VMs' steal passes 5%." },
	{ "usable_cpus", "gauge", OF_HOST, write_usable, "CPUs that a new VM may use." },
	{ "steal_ratio", "gauge", OF_HOST, write_steal,
	  "The time that vCPUs wait for a CPU, as a mean weighted by their demand." },
	{ "overcommit_ratio", "gauge", OF_HOST, write_overcommit, "vCPUs for each usable CPU." },
	{ 0 },
};
