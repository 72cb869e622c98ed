// SPDX-License-Identifier: GPL-2.0-only
#include "staged_host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define NR_VCPUS 2

static void stage_vm(struct snapshot_vm *vm, const struct staged_vm *staged, const cpu_set_t *cpus,
		     unsigned int first_cpu)
{
	char path[64];

	*vm = (struct snapshot_vm){ .pid = staged->pid,
				    .vcpus = calloc(NR_VCPUS, sizeof(*vm->vcpus)),
				    .threads = calloc(NR_VCPUS, sizeof(*vm->threads)),
				    .cgroups = calloc(1, sizeof(*vm->cgroups)),
				    .nr_vcpus = NR_VCPUS,
				    .nr_threads = NR_VCPUS,
				    .nr_cgroups = 1 };
	text_copy(vm->identity.name, sizeof(vm->identity.name), staged->name);
	text_copy(vm->identity.id, sizeof(vm->identity.id), staged->id ?: "");
	snprintf(path, sizeof(path), "/%d.scope", staged->pid);
	*vm->cgroups = (struct snapshot_cgroup){ .path = strdup(path),
						 .parent = NO_CGROUP,
						 .weight = 100,
						 .quota_us = staged->held > 0 ? 50000 : 0,
						 .period_us = 100000,
						 .throttled = staged->held };
	vm->figures[FIGURE_RUN].value = staged->run;
	vm->figures[FIGURE_WAIT].value = staged->wait;
	vm->figures[FIGURE_HELD].value = staged->held;
	for (unsigned int i = 0; i < NR_VCPUS; i++) {
		const pid_t tid = staged->pid + (pid_t)i;

		vm->vcpus[i] = (struct snapshot_vcpu){ .index = i, .tid = tid };
		vm->threads[i] = (struct snapshot_thread){ .tid = tid,
							   .pid = staged->pid,
							   .kind = THREAD_VCPU,
							   .vcpu = i,
							   .cpus = *cpus,
							   .cpuset = *cpus,
							   .look.cpu = first_cpu + i,
							   .demand = staged->run + staged->wait };
		memcpy(vm->threads[i].figures, vm->figures, sizeof(vm->figures));
	}
	vm->figures[FIGURE_WORST_WAIT].value = staged->wait;
}

void stage_host(struct snapshot *snapshot, double seconds, const struct staged_vm *vms, size_t nr)
{
	snapshot_free(snapshot);
	snapshot->seconds = seconds;
	snapshot->vms = calloc(nr + 1, sizeof(*snapshot->vms));
	snapshot->tasks = calloc(NR_VCPUS * nr + 1, sizeof(*snapshot->tasks));
	for (unsigned int i = 0; i < nr; i++) {
		cpu_set_t cpus = { 0 };

		for (unsigned int cpu = NR_VCPUS * i; cpu < NR_VCPUS * (i + 1); cpu++)
			CPU_SET(cpu, &cpus);
		CPU_OR(&snapshot->online, &snapshot->online, &cpus);
		stage_vm(&snapshot->vms[snapshot->nr_vms++], &vms[i], &cpus, NR_VCPUS * i);
		for (unsigned int n = 0; vms[i].hog && n < NR_VCPUS; n++) {
			struct snapshot_task *task = &snapshot->tasks[snapshot->nr_tasks++];

			*task = (struct snapshot_task){ .tid = 100000 + vms[i].pid + (pid_t)n,
							.pid = 100000 + vms[i].pid,
							.cpu = NR_VCPUS * i + n,
							.run = 1 - vms[i].run,
							.demand = 1,
							.cgroup = strdup("/"),
							.cpus = cpus,
							.cpuset = cpus };
			text_copy(task->name, sizeof(task->name), vms[i].hog);
			text_copy(task->process, sizeof(task->process), vms[i].hog);
		}
	}
}
