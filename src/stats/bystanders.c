// SPDX-License-Identifier: GPL-2.0-only
#include "stats/bystanders.h"

#include <string.h>

#include "base/array.h"
#include "base/cpus.h"

#define NOTABLE_CPUS 0.1

static int add(struct bystanders *all, struct bystander new)
{
	array_for_each(old, all->items, all->nr) {
		if (strcmp(old->name, new.name) == 0) {
			old->run += new.run;
			return 0;
		}
	}
	return ARRAY_APPEND(all->items, all->nr, new);
}

static int by_run(const void *a, const void *b)
{
	return COMPARE(((const struct bystander *)b)->run, ((const struct bystander *)a)->run);
}

static bool may_use(const struct snapshot *snapshot, const cpu_set_t *mask, const cpu_set_t *cpus)
{
	const cpu_set_t own = snapshot_cpus_of(snapshot, mask);

	return cpus_intersect(&own, cpus);
}

int bystanders_find(const struct snapshot *snapshot, struct bystanders *ret)
{
	cpu_set_t cpus = { 0 };
	int err = 0;

	*ret = (struct bystanders){ 0 };
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const cpu_set_t mask = vm_cpus(vm), own = snapshot_cpus_of(snapshot, &mask);

		CPU_OR(&cpus, &cpus, &own);
	}
	cpus = snapshot_cpus_of(snapshot, &cpus);
	array_for_each(task, snapshot->tasks, snapshot->nr_tasks)
		if (!err && task->run >= BUSY_TASK_CPUS && may_use(snapshot, &task->cpus, &cpus))
			err = add(ret, (struct bystander){ task->process, task->pid, task->run });
	array_for_each(group, snapshot->groups, snapshot->nr_groups)
		if (!err && group->unseen_run > 0 && may_use(snapshot, &group->cpus, &cpus))
			err = add(ret, (struct bystander){ group->path, 0, group->unseen_run });
	array_sort(ret->items, ret->nr, sizeof(*ret->items), by_run);
	while (ret->nr && ret->items[ret->nr - 1].run < NOTABLE_CPUS)
		ret->nr--;
	return err;
}

void bystanders_free(struct bystanders *bystanders)
{
	free(bystanders->items);
	*bystanders = (struct bystanders){ 0 };
}
