// SPDX-License-Identifier: GPL-2.0-only
/* What several checks ask about a VM. */
#include "base/array.h"
#include "doctor/checks.h"
#include "stats/names.h"

int exam_pin_of(const struct exam *exam, const struct snapshot_thread *thread)
{
	int cpu = 0;

	if (CPU_COUNT(&thread->cpus) != 1 || CPU_COUNT(&exam->snapshot->online) <= 1)
		return -1;
	while (!CPU_ISSET(cpu, &thread->cpus))
		cpu++;
	return cpu;
}

const struct snapshot_thread *exam_worst(const struct exam *exam, bool vcpu, enum figure_id id)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct snapshot_thread *worst = NULL;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		if (vcpu ? thread->kind != THREAD_VCPU : !vm_thread_is_helper(vm, thread))
			continue;
		if (!worst || thread->figures[id].value > worst->figures[id].value)
			worst = thread;
	}
	return worst;
}

/* A VM whose vCPUs are all pinned has a problem with its pins instead, unless the host is too
 * small. */
bool exam_is_oversized(const struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const size_t nr_online = CPU_COUNT(&exam->snapshot->online);
	cpu_set_t cpus = vm_cpus(vm);
	bool all_pinned = true;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!vm_thread_is_helper(vm, thread))
			all_pinned &= exam_pin_of(exam, thread) >= 0;
	if (!CPU_COUNT(&cpus) || vm->nr_vcpus <= (size_t)CPU_COUNT(&cpus))
		return false;
	return !all_pinned || vm->nr_vcpus > nr_online;
}

void exam_name_thread(const struct exam *exam, const struct snapshot_vm *vm,
		      const struct snapshot_thread *thread)
{
	if (thread->kind == THREAD_VCPU)
		fprintf(exam->evidence, "vCPU %u", vm->vcpus[thread->vcpu].index);
	else
		fprintf(exam->evidence, "%s thread %d (%s)", thread_kind_names[thread->kind],
			thread->tid, thread->name);
	if (vm != exam->vm)
		fprintf(exam->evidence, " of %s", vm->identity.name);
}
