// SPDX-License-Identifier: GPL-2.0-only
#include "stats/snapshot.h"

#include <string.h>

#include "base/array.h"

bool snapshot_runs_scx(const struct snapshot *snapshot)
{
	return strcmp(snapshot->sched_ext, "enabled") == 0 &&
	       strcmp(snapshot->scheduler, SCHEDULER_NAME) == 0;
}

bool snapshot_is_active(const struct snapshot *snapshot)
{
	return snapshot_runs_scx(snapshot) || snapshot->sched.affinity.on;
}

bool snapshot_knows_free_to_reserve(const struct snapshot *snapshot)
{
	return snapshot->has_daemon && !snapshot->sched.affinity.on &&
	       (snapshot->daemon.config_reads || snapshot->sched.free_to_reserve);
}

void snapshot_hide_narrowing(struct snapshot *snapshot)
{
	const struct sched_affinity *affinity = &snapshot->sched.affinity;

	array_for_each(narrowed, affinity->narrowed, affinity->nr_narrowed) {
		const struct snapshot_vm *vm = snapshot_find_vm(snapshot, narrowed->vm);
		struct snapshot_thread *thread = vm ? vm_find_thread(vm, narrowed->tid) : NULL;

		if (thread)
			thread->cpus = narrowed->own_cpus;
	}
}

const char *snapshot_quota_path(const struct snapshot *snapshot, size_t index)
{
	return snapshot->quota_paths ? snapshot->quota_paths[index] : NULL;
}

struct snapshot_vm *snapshot_find_vm(const struct snapshot *snapshot, pid_t pid)
{
	return ARRAY_FIND_ID(snapshot->vms, snapshot->nr_vms, pid);
}

const struct snapshot_vm *snapshot_same_vm(const struct snapshot *snapshot,
					   const struct snapshot_vm *vm)
{
	const struct snapshot_vm *same = snapshot_find_vm(snapshot, vm->pid);

	return same && same->start_ticks == vm->start_ticks ? same : NULL;
}

cpu_set_t snapshot_core_of(const struct snapshot *snapshot, int cpu)
{
	const struct snapshot_cpu *own = ARRAY_FIND_ID(snapshot->cpus, snapshot->nr_cpus, cpu);
	cpu_set_t threads = { 0 };

	CPU_SET(cpu, &threads);
	array_for_each(other, snapshot->cpus, snapshot->nr_cpus)
		if (own && own->core && other->core == own->core)
			CPU_SET(other->id, &threads);
	return threads;
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct snapshot_group *)a)->path,
		      ((const struct snapshot_group *)b)->path);
}

void snapshot_sort_groups(struct snapshot *snapshot)
{
	array_sort(snapshot->groups, snapshot->nr_groups, sizeof(*snapshot->groups), by_path);
}

struct snapshot_group *snapshot_find_group(const struct snapshot *snapshot, const char *path)
{
	return array_find(&(struct snapshot_group){ .path = (char *)path }, snapshot->groups,
			  snapshot->nr_groups, sizeof(*snapshot->groups), by_path);
}

cpu_set_t snapshot_cpus_of(const struct snapshot *snapshot, const cpu_set_t *mask)
{
	cpu_set_t cpus;

	CPU_AND(&cpus, mask, &snapshot->online);
	return CPU_COUNT(&cpus) ? cpus : snapshot->online;
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_vms; i++)
		vm_free(&snapshot->vms[i]);
	free(snapshot->vms);
	array_for_each(task, snapshot->tasks, snapshot->nr_tasks)
		free(task->cgroup);
	free(snapshot->tasks);
	array_for_each(group, snapshot->groups, snapshot->nr_groups)
		free(group->path);
	free(snapshot->groups);
	array_for_each(reason, snapshot->reasons, snapshot->nr_reasons)
		free(*reason);
	free(snapshot->reasons);
	free(snapshot->cpus);
	free(snapshot->nodes);
	free(snapshot->processes);
	for (size_t i = 0; snapshot->quota_paths && i < snapshot->sched.nr_quotas; i++)
		free(snapshot->quota_paths[i]);
	free(snapshot->quota_paths);
	sched_report_free(&snapshot->sched);
	*snapshot = (struct snapshot){ 0 };
}
