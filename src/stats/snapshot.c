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

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_vms; i++)
		vm_free(&snapshot->vms[i]);
	free(snapshot->vms);
	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		free(process->cgroup);
	free(snapshot->processes);
	for (size_t i = 0; snapshot->quota_paths && i < snapshot->sched.nr_quotas; i++)
		free(snapshot->quota_paths[i]);
	free(snapshot->quota_paths);
	sched_report_free(&snapshot->sched);
	*snapshot = (struct snapshot){ 0 };
}
