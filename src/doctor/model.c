// SPDX-License-Identifier: GPL-2.0-only
/* Builds the model from a snapshot. */
#include "doctor/model.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/text.h"

#define MAX_UNIONS 128
#define STARVING_WAIT 0.2
#define STARVING_CPUS 0.03

int model_mask(struct model *model, const cpu_set_t *cpus)
{
	const int added = (int)model->nr_masks;
	int err;

	array_for_each(mask, model->masks, model->nr_masks)
		if (CPU_EQUAL(&mask->cpus, cpus))
			return (int)(mask - model->masks);
	err = ARRAY_APPEND(model->masks, model->nr_masks, (struct mask){ .cpus = *cpus });
	for (int other = 0; !err && other <= added; other++) {
		const cpu_set_t *own = &model->masks[added].cpus,
				*others = &model->masks[other].cpus;

		if (cpus_contain(own, others))
			err = ARRAY_APPEND(model->nestings, model->nr_nestings,
					   ((struct nesting){ other, added }));
		else if (cpus_contain(others, own))
			err = ARRAY_APPEND(model->nestings, model->nr_nestings,
					   ((struct nesting){ added, other }));
	}
	return err ?: added;
}

/* Masks that overlap can be short of CPUs together. */
static int add_unions(struct model *model)
{
	const size_t nr = model->nr_masks;

	for (size_t a = 0; a < model->nr_masks; a++) {
		for (size_t b = 0; b < lesser(a, nr) && model->nr_masks < nr + MAX_UNIONS; b++) {
			const cpu_set_t *one = &model->masks[a].cpus,
					*other = &model->masks[b].cpus;
			cpu_set_t both;

			CPU_OR(&both, one, other);
			if (cpus_intersect(one, other) && !CPU_EQUAL(&both, one) &&
			    !CPU_EQUAL(&both, other) && model_mask(model, &both) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct model_group *)a)->path, ((const struct model_group *)b)->path);
}

/* The nearest at or above a path. A group without the controller lends its tasks to that. */
static int group_of(const struct model *model, const char *path, bool above)
{
	char own[PATH_MAX];

	text_copy(own, sizeof(own), path);
	for (char *slash; (slash = strrchr(own, '/')); *slash = '\0', above = false) {
		const struct model_group *group =
			above ? NULL
			      : array_find(&(struct model_group){ .path = own }, model->groups,
					   model->nr_groups, sizeof(*group), by_path);

		if (group)
			return (int)(group - model->groups);
	}
	return NO_GROUP;
}

static int add_group(struct model *model, const char *path, unsigned int weight)
{
	if (!weight || strcmp(path, "/") == 0)
		return 0;
	return ARRAY_APPEND(model->groups, model->nr_groups,
			    ((struct model_group){ .path = path, .weight = weight }));
}

static int add_groups(struct model *model)
{
	const struct snapshot *snapshot = model->snapshot;
	size_t nr = 0;
	int err = 0;

	array_for_each(group, snapshot->groups, snapshot->nr_groups)
		err = err ?: add_group(model, group->path, group->weight);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		array_for_each(group, vm->cgroups, vm->nr_cgroups)
			err = err ?: add_group(model, group->path, group->weight);
	array_sort(model->groups, model->nr_groups, sizeof(*model->groups), by_path);
	array_for_each(group, model->groups, model->nr_groups)
		if (!nr || by_path(group, &model->groups[nr - 1]))
			model->groups[nr++] = *group;
	model->nr_groups = nr;
	array_for_each(group, model->groups, model->nr_groups)
		group->parent = group_of(model, group->path, true);
	return err;
}

static int add_runner(struct model *model, struct runner runner, const cpu_set_t *mask,
		      const cpu_set_t *cpuset, const char *path)
{
	const cpu_set_t cpus = snapshot_cpus_of(model->snapshot, mask);
	const cpu_set_t most = snapshot_cpus_of(model->snapshot, cpuset);

	runner.mask = model_mask(model, &cpus);
	runner.group = group_of(model, path, false);
	for (int at = runner.group; model->groups && at != NO_GROUP; at = model->groups[at].parent)
		model->groups[at].nr_cpus =
			(int)greater(model->groups[at].nr_cpus, CPU_COUNT(&most));
	return runner.mask < 0 ? runner.mask
			       : ARRAY_APPEND(model->runners, model->nr_runners, runner);
}

/* What a thread that hardly ever runs would want cannot be measured, but it is more than it got. */
static double demand_of_thread(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	const bool starves = !vm_is_spare(vm) && thread->figures[FIGURE_WAIT].value > STARVING_WAIT;

	return fmax(thread->demand, starves ? STARVING_CPUS : 0);
}

static int add_vm(struct model *model, const struct snapshot_vm *vm)
{
	int err = 0;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct runner runner = { .vm = vm,
					       .thread = thread,
					       .nice = thread->look.nice,
					       .realtime = thread->look.realtime,
					       .run = thread->figures[FIGURE_RUN].value,
					       .demand = demand_of_thread(vm, thread) };

		if (!err && (thread->kind == THREAD_VCPU || runner.demand > 1e-3))
			err = add_runner(model, runner, &thread->cpus, &thread->cpuset,
					 thread->cgroup == NO_CGROUP
						 ? ""
						 : vm->cgroups[thread->cgroup].path);
	}
	return err;
}

/*
 * It is taken to be as many threads as it has runnable, and those to want all that they can get.
 * Its cpusets are unknown, so each of them may count towards its weight.
 */
static int add_unseen(struct model *model, const struct snapshot_group *group)
{
	const unsigned int nr = greater(group->nr_runnable, lround(ceil(group->unseen_run)));
	const struct runner runner = { .unseen = group,
				       .run = group->unseen_run / nr,
				       .demand = group->nr_runnable ? 1 : group->unseen_run / nr };
	int err = 0;

	for (unsigned int i = 0; !err && i < lesser(nr, CPU_SETSIZE); i++)
		err = add_runner(model, runner, &group->cpus, &model->snapshot->online,
				 group->path);
	return err;
}

int model_build(struct model *model, const struct snapshot *snapshot)
{
	int err;

	*model = (struct model){ .snapshot = snapshot };
	err = capacity_measure(snapshot, &model->capacity);
	err = err ?: model_mask(model, &snapshot->online);
	err = err ?: add_groups(model);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		err = err ?: add_vm(model, vm);
	array_for_each(task, snapshot->tasks, snapshot->nr_tasks) {
		const struct runner runner = { .task = task,
					       .nice = task->nice,
					       .realtime = task->realtime,
					       .run = task->run,
					       .demand = task->demand };

		if (!err && task->cgroup)
			err = add_runner(model, runner, &task->cpus, &task->cpuset, task->cgroup);
	}
	array_for_each(group, snapshot->groups, snapshot->nr_groups)
		if (!err && group->unseen_run > 0)
			err = add_unseen(model, group);
	return err ?: add_unions(model);
}

const struct pool *model_full_pool(const struct model *model, const cpu_set_t *cpus)
{
	const struct capacity *capacity = &model->capacity;
	const struct pool *smallest = NULL;

	array_for_each(pool, capacity->bottlenecks, capacity->nr_bottlenecks)
		if (cpus_contain(&pool->cpus, cpus) &&
		    (!smallest || CPU_COUNT(&pool->cpus) < CPU_COUNT(&smallest->cpus)))
			smallest = pool;
	return smallest ?: pool_excess(&capacity->host) > 0 ? &capacity->host : NULL;
}

struct runner *model_find(const struct model *model, const struct snapshot_thread *thread)
{
	array_for_each(runner, model->runners, model->nr_runners)
		if (runner->thread == thread)
			return runner;
	return NULL;
}

void model_free(struct model *model)
{
	capacity_free(&model->capacity);
	free(model->runners);
	free(model->groups);
	free(model->masks);
	free(model->nestings);
}
