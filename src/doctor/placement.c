// SPDX-License-Identifier: GPL-2.0-only
/* Sizes, pins and policies that will hurt under load, whether or not they do now. */
#include "base/array.h"
#include "base/cpus.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "doctor/remedy.h"

#define REMOTE_THRESHOLD 0.3
/* Of a VM whose remote memory matters, and of work that escapes. */
#define BUSY_CPUS 0.1
#define ESCAPED_CPUS 0.01

bool check_pin_overlap(struct exam *exam)
{
	const struct snapshot_thread *worst = NULL;
	const struct runner *rival = NULL;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		const struct runner *other;

		if (thread->kind != THREAD_VCPU || exam_pin_of(exam, thread) < 0 ||
		    (worst &&
		     thread->figures[FIGURE_WAIT].value <= worst->figures[FIGURE_WAIT].value))
			continue;
		other = exam_pinned_with(exam->model, model_find(exam->model, thread));
		worst = other ? thread : worst;
		rival = other ?: rival;
	}
	if (!worst || !rival)
		return false;
	exam->finding.loss = worst->figures[FIGURE_WAIT].value;
	exam->finding.victim = worst;
	exam->finding.culprit = culprit_vm(rival->vm);
	exam_name_thread(exam->evidence, exam->vm, worst, false);
	fputs(" and ", exam->evidence);
	exam_name_thread(exam->evidence, rival->vm, rival->thread, rival->vm != exam->vm);
	fprintf(exam->evidence, " are both pinned to CPU %d", exam_pin_of(exam, worst));
	if (!worst->figures[FIGURE_WAIT].why_not)
		fprintf(exam->evidence, "; the first waited %.0f%% of the time",
			100 * exam->finding.loss);
	return true;
}

bool check_oversized(struct exam *exam)
{
	const cpu_set_t cpus = vm_cpus(exam->vm);

	if (!exam_is_oversized(exam))
		return false;
	exam->finding.loss = exam_worst_wait(exam);
	fprintf(exam->evidence,
		"its %zu vCPUs may use only %d CPUs (%s), so they can never all run",
		exam->vm->nr_vcpus, CPU_COUNT(&cpus), cpus_format(&cpus).text);
	exam->finding.culprit = culprit_setting("its number of vCPUs");
	exam->finding.victim = exam_worst_vcpu(exam, FIGURE_WAIT);
	fputs("Let it use more CPUs, or restart it with fewer vCPUs. ", exam->draft.advice);
	return true;
}

bool check_isolcpus(struct exam *exam)
{
	const cpu_set_t *isolated = &exam->snapshot->isolated;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		if (thread->kind != THREAD_VCPU || CPU_COUNT(&thread->cpus) < 2 ||
		    !cpus_intersect(&thread->cpus, isolated))
			continue;
		exam->finding.loss = exam_worst_wait(exam);
		exam->finding.victim = thread;
		exam_name_thread(exam->evidence, exam->vm, thread, false);
		fprintf(exam->evidence,
			" may use CPUs %s, but the kernel moves no thread to or from the isolated "
			"%s",
			cpus_format(&thread->cpus).text, cpus_format(isolated).text);
		exam->finding.culprit = culprit_setting("isolcpus= on the kernel's command line");
		return true;
	}
	return false;
}

bool check_realtime(struct exam *exam)
{
	unsigned int count = 0;
	double run = 0;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		if (thread->kind != THREAD_VCPU || !thread->look.realtime)
			continue;
		count++;
		run += thread->figures[FIGURE_RUN].value;
		remedy_end_realtime(exam->draft.command, thread->tid);
	}
	fprintf(exam->evidence,
		"%u of its %zu vCPUs %s a real-time policy, and used %.0f%% of a CPU", count,
		exam->vm->nr_vcpus, count == 1 ? "has" : "have", 100 * run);
	exam->finding.culprit = culprit_setting("its vCPUs' scheduling policy");
	fputs("A busy real-time vCPU starves the host's threads on its CPU, and can get a "
	      "sched_ext scheduler ejected. Under libvirt, also remove <vcpusched>. ",
	      exam->draft.advice);
	return count;
}

bool check_remote_memory(struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct sched_numa *numa = vm->sched ? &vm->sched->numa : NULL;

	if (exam_figure(exam, FIGURE_REMOTE) < REMOTE_THRESHOLD || (numa && numa->is_moving) ||
	    exam_figure(exam, FIGURE_RUN) * (double)vm->nr_vcpus < BUSY_CPUS)
		return false;
	fprintf(exam->evidence, "%.0f%% of its memory is on other NUMA nodes than it runs on",
		100 * exam_figure(exam, FIGURE_REMOTE));
	exam->finding.culprit = culprit_setting("the placement of its memory");
	if (numa && numa->why_not[0])
		fprintf(exam->draft.advice, "kvmsched does not move its pages, since %s. ",
			numa->why_not);
	else if (numa)
		fputs("Its own node is short of CPUs just now; kvmsched reviews that every five "
		      "minutes. ",
		      exam->draft.advice);
	else
		fputs("The kernel moves pages only if kernel.numa_balancing is on, and no policy "
		      "binds them. ",
		      exam->draft.advice);
	return true;
}

/* By the cgroup of its first thread. A mask is no limit of a cgroup's, and moving there changes
 * none. */
static bool is_limited(const struct exam *exam, const struct snapshot_thread *outsider)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct snapshot_thread *leader = vm_find_thread(vm, vm->pid);
	cpu_set_t cpus = { 0 };

	for (int at = leader ? leader->cgroup : NO_CGROUP; at != NO_CGROUP;
	     at = vm->cgroups[at].parent)
		if (vm->cgroups[at].quota_us)
			return true;
	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->kind == THREAD_VCPU)
			CPU_OR(&cpus, &cpus, &thread->cpuset);
	return CPU_COUNT(&cpus) && !cpus_contain(&cpus, &outsider->cpus);
}

bool check_escaped_work(struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);

	array_for_each(thread, vm->threads, home ? vm->nr_threads : 0) {
		const double run = thread->figures[FIGURE_RUN].value;

		if (thread->pid == vm->pid || run < ESCAPED_CPUS || !is_limited(exam, thread) ||
		    (thread->cgroup != NO_CGROUP &&
		     text_after(vm->cgroups[thread->cgroup].path, home->path)))
			continue;
		exam_name_thread(exam->evidence, vm, thread, false);
		fprintf(exam->evidence,
			" used %.0f%% of a CPU outside the VM's cgroup, and so outside its quota "
			"and cpuset",
			100 * run);
		exam->finding.culprit = (struct culprit){ .kind = "process",
							  .name = thread->name,
							  .pid = thread->pid };
		fputs("Put the kernel's thread into the VM's cgroup. That lasts until the VM's "
		      "next start. ",
		      exam->draft.advice);
		remedy_confine(exam->draft.command, vm, thread->pid);
		return true;
	}
	return false;
}
