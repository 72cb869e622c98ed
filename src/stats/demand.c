// SPDX-License-Identifier: GPL-2.0-only
#include "stats/demand.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "stats/company.h"

#define MEMORY_SPANS 128
#define MIN_SPANS 2
/* A thread that is held to its share keeps time with the wall clock too, but less well. */
#define WALL_HANDICAP 1.5
#define LEAST_MISFIT 1e-12
/* The least cpu.weight, and the least cpu.shares of cgroup v1. */
#define LEAST_WEIGHT 1
#define LEAST_SHARES 2
/* Of the time. The kernel counts a wait only as it ends, so less than this may be one. */
#define LEAST_SLEEP 0.01

void demand_note_rest(struct look *look)
{
	struct rhythm *sums = &look->rhythm;
	const double time = (double)(look->at_ns - sums->at_ns) / 1e9,
		     keep = 1 - 1.0 / MEMORY_SPANS;
	const double run = (double)excess(look->run_ns, sums->run_ns) / 1e9;
	const double own = time - (double)excess(look->delay_ns, sums->delay_ns) / 1e9;

	if (sums->at_ns) {
		sums->nr = sums->nr * keep + 1;
		sums->run = sums->run * keep + run;
		sums->run_squared = sums->run_squared * keep + run * run;
		for (int clock = 0; clock < NR_PACES; clock++) {
			const double span = clock == PACE_WALL ? time : own;

			sums->span[clock] = sums->span[clock] * keep + span;
			sums->span_squared[clock] = sums->span_squared[clock] * keep + span * span;
			sums->product[clock] = sums->product[clock] * keep + span * run;
		}
	}
	sums->at_ns = look->at_ns;
	sums->run_ns = look->run_ns;
	sums->delay_ns = look->delay_ns;
}

/* How far the run time strays from a fixed part of a clock. */
static double misfit(const struct rhythm *sums, enum pace clock)
{
	const double span = sums->span[clock];

	return sums->span_squared[clock] / (span * span) -
	       2 * sums->product[clock] / (span * sums->run) +
	       sums->run_squared / (sums->run * sums->run);
}

/*
 * How likely it is that a thread's work comes by the wall clock, and so is all done in the end,
 * however long it has waited. The odds are the ratio of the two misfits, to a power that grows with
 * the number of spans. A short look thus gives a figure between the two readings, where a verdict
 * would give either.
 */
static double chance_of_catching_up(const struct rhythm *sums)
{
	double ratio;

	if (sums->nr < MIN_SPANS - 0.5 || sums->run <= 0 || sums->span[PACE_OWN] <= 0)
		return 0;
	ratio = WALL_HANDICAP * fmax(misfit(sums, PACE_WALL), LEAST_MISFIT) /
		fmax(misfit(sums, PACE_OWN), LEAST_MISFIT);
	return 1 / (1 + pow(ratio, sqrt(sums->nr - 1) / 2));
}

/* Few VMMs tell each vCPU's. */
static double polling_of(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	const double run = thread->figures[FIGURE_RUN].value, all = vm->figures[FIGURE_RUN].value;

	if (thread->kind != THREAD_VCPU)
		return 0;
	if (!thread->figures[FIGURE_POLL].why_not)
		return fmin(thread->figures[FIGURE_POLL].value, run);
	return all > 0 ? run * fmin(vm->figures[FIGURE_POLL].value / all, 1) : 0;
}

double demand_met_of_thread(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	return thread->figures[FIGURE_RUN].value - polling_of(vm, thread);
}

/* What a thread wants if each wait puts off all of its later work. No reading gives more. */
static double most_wanted(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	const struct figure *figures = thread->figures;
	const double stolen = figures[FIGURE_WAIT].value + figures[FIGURE_HELD].value;
	const double work = demand_met_of_thread(vm, thread), rest = 1 - stolen - work;

	/* Of a starved vCPU's time, a part of its last wait has not been counted yet. */
	if (stolen > 0 && rest < (thread->look.rhythm.at_ns || thread->kind != THREAD_VCPU
					  ? LEAST_SLEEP
					  : fmax(LEAST_SLEEP, 0.1 - work)))
		return 1;
	return work / (1 - stolen);
}

static double estimate(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	const double most = most_wanted(vm, thread);

	/* The rhythm of a thread that no longer sleeps is out of date. */
	if (most >= 1)
		return 1;
	return most - chance_of_catching_up(&thread->look.rhythm) *
			      (most - demand_met_of_thread(vm, thread));
}

/* A VM's part in a cgroup that has a quota. */
struct stake {
	struct snapshot_vm *vm;
	const struct snapshot_cgroup *group;
};

/* A child's path is longer than its parent's. */
static int leaves_first(const void *left, const void *right)
{
	const struct stake *a = left, *b = right;

	return COMPARE(strlen(b->group->path), strlen(a->group->path))
		       ?: strcmp(a->group->path, b->group->path);
}

/* Scales the demand below the cgroup, and returns what it was. */
static double scale_below(const struct stake *stakes, size_t nr, double factor)
{
	double sum = 0;

	array_for_each(stake, stakes, nr) {
		const struct snapshot_cgroup *groups = stake->vm->cgroups;

		array_for_each(thread, stake->vm->threads, stake->vm->nr_threads) {
			int at = thread->cgroup;

			while (at != NO_CGROUP && &groups[at] != stake->group)
				at = groups[at].parent;
			if (at == NO_CGROUP)
				continue;
			sum += thread->demand;
			thread->withheld += nr > 1 ? thread->demand * (1 - factor) : 0;
			thread->demand *= factor;
		}
	}
	return sum;
}

static void apply_quota(const struct stake *stakes, size_t nr)
{
	const double quota = (double)stakes->group->quota_us / (double)stakes->group->period_us;
	const double sum = scale_below(stakes, nr, 1);

	if (sum > quota)
		scale_below(stakes, nr, quota / sum);
}

static void cap_demand(struct snapshot_vm *vm, double cpus)
{
	const double sum = demand_of(vm);

	array_for_each(thread, vm->threads, sum > cpus ? vm->nr_threads : 0)
		thread->demand *= cpus / sum;
}

/* What a spare VM runs beyond its baseline is room, since any other task can have it at once. */
static void apply_terms(struct snapshot_vm *vm)
{
	if (vm_limit(vm) > 0)
		cap_demand(vm, vm_limit(vm));
	if (vm_is_spare(vm))
		cap_demand(vm, (double)vm->sched->terms.baseline / RESERVE_CPU);
}

int demand_estimate(struct snapshot *snapshot)
{
	AUTO_FREE struct stake *stakes = NULL;
	size_t nr = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		array_for_each(thread, vm->threads, vm->nr_threads) {
			thread->demand = estimate(vm, thread);
			thread->withheld = 0;
			thread->company = company_of(&thread->look);
		}
		apply_terms(vm);
		array_for_each(group, vm->cgroups, vm->nr_cgroups)
			if (group->quota_us &&
			    ARRAY_APPEND(stakes, nr, ((struct stake){ vm, group })))
				return -ENOMEM;
	}
	array_sort(stakes, nr, sizeof(*stakes), leaves_first);
	for (size_t first = 0, end = 1; first < nr; end++) {
		if (end < nr && leaves_first(&stakes[first], &stakes[end]) == 0)
			continue;
		apply_quota(&stakes[first], end - first);
		first = end;
	}
	return 0;
}

double demand_of(const struct snapshot_vm *vm)
{
	double sum = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		sum += thread->demand;
	return sum;
}

double demand_met(const struct snapshot_vm *vm)
{
	double sum = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		sum += demand_met_of_thread(vm, thread);
	return sum;
}

struct range demand_range(const struct snapshot_vm *vm)
{
	struct range range = { 0 };

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const bool is_capped = vm_is_spare(vm) || thread->withheld > 0 ||
				       thread->figures[FIGURE_HELD].value > 0;

		range.least += fmin(thread->demand, demand_met_of_thread(vm, thread));
		range.most += fmax(thread->demand, is_capped ? 0 : most_wanted(vm, thread));
	}
	return range;
}

/* A thread that never rests takes a whole CPU at any speed. */
double demand_due_to_speed(const struct snapshot_vm *vm, double speed)
{
	double run = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (most_wanted(vm, thread) < 1 - LEAST_SLEEP)
			run += fmin(thread->demand, demand_met_of_thread(vm, thread));
	return run * (1 - speed);
}

/* Kubernetes derives a pod's weight from its request, so the least weight is nobody's choice. */
static bool is_meek(const struct snapshot_vm *vm, const struct snapshot_cgroup *group)
{
	return group->is_idle || (group->weight == (vm->cgroup_v1 ? LEAST_SHARES : LEAST_WEIGHT) &&
				  vm->identity.manager != MANAGER_KUBEVIRT);
}

static bool has_a_vm_outside(const struct snapshot *snapshot, const char *path)
{
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const char *rest = text_after(vm_cgroup_path(vm), path);

		if (!rest || (*rest && *rest != '/'))
			return true;
	}
	return false;
}

/* VMs that are all in one slice compete as equals, whatever its weight. */
const struct snapshot_cgroup *demand_meek_cgroup(const struct snapshot *snapshot,
						 const struct snapshot_vm *vm)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);

	if (vm->sched && vm->sched->terms.reserve)
		return NULL;
	for (const struct snapshot_cgroup *group = home; group;
	     group = group->parent == NO_CGROUP ? NULL : &vm->cgroups[group->parent])
		if (is_meek(vm, group) && (has_a_vm_outside(snapshot, group->path) ||
					   (group == home && snapshot->nr_vms == 1)))
			return group;
	return NULL;
}

bool demand_gives_way(const struct snapshot *snapshot, const struct snapshot_vm *vm)
{
	return vm_is_spare(vm) || demand_meek_cgroup(snapshot, vm);
}

double demand_claimed(const struct snapshot *snapshot, const struct snapshot_vm *vm)
{
	return demand_meek_cgroup(snapshot, vm) ? 0 : demand_of(vm);
}
