// SPDX-License-Identifier: GPL-2.0-only
#include "host/survey.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/discovery.h"
#include "host/kernel.h"
#include "host/kvm_stats.h"
#include "host/limits.h"
#include "host/looks.h"
#include "host/memory.h"
#include "host/paging.h"
#include "host/processors.h"
#include "host/slices.h"
#include "stats/rates.h"

void survey_kernel(const char *root, struct snapshot *snapshot)
{
	struct sched_ext_state scx = kernel_sched_ext(root);

	text_copy(snapshot->sched_ext, sizeof(snapshot->sched_ext), scx.state);
	text_copy(snapshot->scheduler, sizeof(snapshot->scheduler), scx.scheduler);
	snapshot->online = kernel_online_cpus(root);
	snapshot->isolated = kernel_isolated_cpus(root);
}

/* Leaves out the VMs that have exited since they were found. */
static void sample_vms(int root_fd, bool is_our_host, const struct snapshot *before,
		       struct snapshot *snapshot)
{
	AUTO_CLOSE int proc_fd = file_open_dir(root_fd, "proc");
	struct kvm_stats_layout layout = { 0 };
	size_t nr_alive = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const struct snapshot_vm *old = snapshot_same_vm(before, vm);
		const struct snapshot_thread *leader;

		vm->sampled_ns = clock_now_ns();
		looks_take(proc_fd, vm, old);
		leader = vm_find_thread(vm, vm->pid);
		if (!leader || leader->look.start_ticks != vm->start_ticks) {
			vm_free(vm);
			continue;
		}
		kvm_stats_read(root_fd, is_our_host ? &layout : NULL, vm);
		limits_sample(root_fd, vm);
		paging_sample(root_fd, vm);
		/* Once for each time that it is examined. */
		if (is_our_host && snapshot->nr_nodes > 1 && !vm->memory.pages_in_all &&
		    memory_sample(proc_fd, vm->pid, &vm->memory) && old)
			vm->memory = old->memory;
		array_for_each(group, vm->cgroups, vm->nr_cgroups)
			group->sched = sched_report_find_quota(&snapshot->sched, group->id);
		snapshot->vms[nr_alive++] = *vm;
	}
	snapshot->nr_vms = nr_alive;
}

int survey_host(const char *root, const struct snapshot *before, struct snapshot *snapshot)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	int err;

	survey_kernel(root, snapshot);
	sched_report_sort_quotas(&snapshot->sched);
	err = root_fd < 0 ? root_fd : discovery_run(root_fd, before, snapshot);
	snapshot->taken_ns = clock_now_ns();
	err = err ?: processors_read(root, before, snapshot);
	if (!err) {
		/* Below another root, the pids may mean other processes to us. */
		sample_vms(root_fd, strcmp(root, "/") == 0, before, snapshot);
		snapshot->vm_cpuset = slices_cpuset(root, snapshot);
		err = rates_compute(snapshot, before);
	}
	if (err)
		log_error("cannot read the VMs from %s%sproc: %s", root,
			  text_ends_with(root, "/") ? "" : "/", strerror(-err));
	return err;
}

void survey_glance(const char *root, struct snapshot *snapshot)
{
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "%s/proc", root);

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (!vm->passed_over)
			looks_glance(proc_fd, vm);
}
