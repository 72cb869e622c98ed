// SPDX-License-Identifier: GPL-2.0-only
/* Sizes, pins and policies that will hurt under load, whether or not they do now. */
#include "base/array.h"
#include "base/cpus.h"
#include "doctor/remedy.h"

/* A helper that wants less of a vCPU's CPU than this does it no harm. */
#define ACTIVE_HELPER 0.01

struct rival {
	const struct snapshot_vm *vm;
	const struct snapshot_thread *thread;
};

static bool is_active(const struct snapshot_thread *thread)
{
	return thread->figures[FIGURE_RUN].value + thread->figures[FIGURE_WAIT].value >=
	       ACTIVE_HELPER;
}

static struct rival pinned_with(const struct exam *exam, const struct snapshot_thread *vcpu)
{
	array_for_each(vm, exam->snapshot->vms, exam->snapshot->nr_vms)
		array_for_each(thread, vm->threads, vm->nr_threads)
			if (thread != vcpu && (thread->kind == THREAD_VCPU || is_active(thread)) &&
			    CPU_EQUAL(&thread->cpus, &vcpu->cpus))
				return (struct rival){ vm, thread };
	return (struct rival){ 0 };
}

static void report_overlap(struct exam *exam, const struct snapshot_thread *vcpu,
			   struct rival rival)
{
	const bool own_helper = rival.vm == exam->vm && rival.thread->kind != THREAD_VCPU;
	cpu_set_t taken = vm_cpus(exam->vm);
	int cpu = neighbour_quietest_cpu(exam, &taken);

	exam->finding.loss = vcpu->figures[FIGURE_WAIT].value;
	exam_name_thread(exam, exam->vm, vcpu);
	fputs(" and ", exam->evidence);
	exam_name_thread(exam, rival.vm, rival.thread);
	fprintf(exam->evidence, " are both pinned to CPU %d", exam_pin_of(exam, vcpu));
	if (!vcpu->figures[FIGURE_WAIT].why_not)
		fprintf(exam->evidence, "; the first waited %.0f%% of the time",
			100 * exam->finding.loss);

	exam->finding.culprit = culprit_vm(rival.vm);
	exam->finding.advice =
		"Pin one of them elsewhere. With too few CPUs for that, pin neither.";
	remedy_pin(exam, own_helper ? rival.thread : vcpu,
		   cpu >= 0 ? cpu : neighbour_quietest_cpu(exam, &vcpu->cpus));
}

bool check_pin_overlap(struct exam *exam)
{
	const struct snapshot_thread *worst = NULL;
	struct rival its_rival = { 0 };

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		struct rival rival;

		if (thread->kind != THREAD_VCPU || exam_pin_of(exam, thread) < 0 ||
		    (worst &&
		     thread->figures[FIGURE_WAIT].value <= worst->figures[FIGURE_WAIT].value))
			continue;
		rival = pinned_with(exam, thread);
		if (rival.thread) {
			worst = thread;
			its_rival = rival;
		}
	}
	if (worst)
		report_overlap(exam, worst, its_rival);
	return worst;
}

bool check_oversized(struct exam *exam)
{
	const cpu_set_t cpus = vm_cpus(exam->vm);

	if (!exam_is_oversized(exam))
		return false;
	exam->finding.loss = exam_figure(exam, FIGURE_WORST_WAIT);
	fprintf(exam->evidence,
		"its %zu vCPUs may use only %d CPUs (%s), so they can never all run",
		exam->vm->nr_vcpus, CPU_COUNT(&cpus), cpus_format(&cpus).text);
	exam->finding.culprit = culprit_setting("its number of vCPUs");
	exam->finding.advice = "Let it use more CPUs, or give it fewer vCPUs from its next start.";
	remedy_resize(exam, CPU_COUNT(&cpus));
	return true;
}

bool check_isolcpus(struct exam *exam)
{
	const cpu_set_t *isolated = &exam->snapshot->isolated;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		if (thread->kind != THREAD_VCPU || CPU_COUNT(&thread->cpus) < 2 ||
		    !cpus_intersect(&thread->cpus, isolated))
			continue;
		exam->finding.loss = exam_figure(exam, FIGURE_WORST_WAIT);
		exam_name_thread(exam, exam->vm, thread);
		fprintf(exam->evidence,
			" may use CPUs %s, but the kernel moves no thread to or from the isolated "
			"%s",
			cpus_format(&thread->cpus).text, cpus_format(isolated).text);
		exam->finding.culprit = culprit_setting("isolcpus= on the kernel's command line");
		exam->finding.advice =
			"Pin each vCPU to one CPU, or boot without isolcpus= and use cpusets.";
		remedy_spread(exam);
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
		remedy_end_realtime(exam, thread->tid);
	}
	fprintf(exam->evidence,
		"%u of its %zu vCPUs %s a real-time policy, and used %.0f%% of a CPU", count,
		exam->vm->nr_vcpus, count == 1 ? "has" : "have", 100 * run);
	exam->finding.culprit = culprit_setting("its vCPUs' scheduling policy");
	exam->finding.advice =
		"A busy real-time vCPU starves the host's threads on its CPU, and can get a "
		"sched_ext scheduler ejected. Under libvirt, also remove <vcpusched>.";
	return count;
}
