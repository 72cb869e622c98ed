// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/neighbour.h"

#include "base/array.h"

#define NOTICEABLE_CPUS 0.05

static struct neighbour weigh_vm(const struct snapshot_vm *vm, const struct snapshot_thread *victim,
				 bool vcpus_only)
{
	struct neighbour neighbour = { .culprit = culprit_vm(vm) };
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);

	array_for_each(thread, vm->threads, vm->nr_threads) {
		double run = thread->figures[FIGURE_RUN].value;

		if (!CPU_ISSET(thread->look.cpu, &victim->cpus) ||
		    (vcpus_only && thread->kind != THREAD_VCPU))
			continue;
		neighbour.run += run;
		if (thread->look.realtime && run >= NOTICEABLE_CPUS)
			neighbour.realtime_tid = thread->tid;
	}
	neighbour.cgroup = home ? home->path : NULL;
	return neighbour;
}

struct neighbour neighbour_of(const struct exam *exam, const struct snapshot_thread *victim)
{
	const struct snapshot *snapshot = exam->snapshot;
	struct neighbour busiest = { 0 };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		struct neighbour neighbour;

		if (vm == exam->vm && victim->kind == THREAD_VCPU)
			continue;
		neighbour = weigh_vm(vm, victim, vm == exam->vm);
		if (neighbour.run > busiest.run)
			busiest = neighbour;
	}
	/* A process is taken to be where its first thread is. */
	array_for_each(process, snapshot->processes, snapshot->nr_processes) {
		if (process->run <= busiest.run || !CPU_ISSET(process->cpu, &victim->cpus) ||
		    snapshot_find_vm(snapshot, process->pid) ||
		    vm_find_thread(exam->vm, process->pid))
			continue;
		busiest = (struct neighbour){
			.culprit = { .kind = "process",
				     .name = process->name,
				     .pid = process->pid },
			.cgroup = process->cgroup,
			.run = process->run,
			.realtime_tid = process->realtime ? process->pid : 0,
		};
	}
	return busiest.run >= NOTICEABLE_CPUS ? busiest : (struct neighbour){ 0 };
}

void neighbour_blame(struct exam *exam, const struct neighbour *neighbour)
{
	if (!neighbour->culprit.kind) {
		fputs("; no one neighbour stands out", exam->evidence);
		exam->finding.culprit = culprit_setting("the load on its CPUs");
		return;
	}
	fprintf(exam->evidence, "; %s used %.0f%% of a CPU there%s",
		neighbour->culprit.pid == exam->vm->pid ? "its own vCPUs" : neighbour->culprit.name,
		100 * neighbour->run, neighbour->realtime_tid ? ", at real-time priority" : "");
	exam->finding.culprit = neighbour->culprit;
}

static int quietest_of(const struct exam *exam, const cpu_set_t *cpus, const cpu_set_t *taken)
{
	double least = 0;
	int quietest = -1;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		double load = exam->load[cpu] + exam->nr_pinned[cpu];

		if (CPU_ISSET(cpu, cpus) && !CPU_ISSET(cpu, taken) &&
		    (quietest < 0 || load < least)) {
			quietest = cpu;
			least = load;
		}
	}
	return quietest;
}

/* Other CPUs than its threads have now may lie outside its cpuset, so they come second. */
int neighbour_quietest_cpu(const struct exam *exam, const cpu_set_t *taken)
{
	cpu_set_t cpus = { 0 };
	int cpu;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads)
		if (thread->pid == exam->vm->pid)
			CPU_OR(&cpus, &cpus, &thread->cpus);
	cpu = quietest_of(exam, &cpus, taken);
	return cpu >= 0 ? cpu : quietest_of(exam, &exam->snapshot->online, taken);
}
