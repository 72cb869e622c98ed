// SPDX-License-Identifier: GPL-2.0-only
/* Threads that want to run and do not. */
#include "base/array.h"
#include "base/cpus.h"
#include "doctor/remedy.h"

#define HELD_THRESHOLD 0.05
#define STACKED_THRESHOLD 0.25

static const struct snapshot_cgroup *tightest_group(const struct snapshot_vm *vm,
						    const struct snapshot_thread *thread)
{
	const struct snapshot_cgroup *tightest = NULL;

	for (int at = thread->cgroup; at != NO_CGROUP; at = vm->cgroups[at].parent)
		if (vm->cgroups[at].quota_us &&
		    (!tightest || vm->cgroups[at].throttled > tightest->throttled))
			tightest = &vm->cgroups[at];
	return tightest;
}

/* What the VM's helpers, or else its vCPUs, have run below a group. */
static double run_below(const struct snapshot_vm *vm, const struct snapshot_cgroup *group,
			bool helpers)
{
	double run = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		for (int at = thread->cgroup; at != NO_CGROUP; at = vm->cgroups[at].parent)
			if (&vm->cgroups[at] == group && vm_thread_is_helper(vm, thread) == helpers)
				run += thread->figures[FIGURE_RUN].value;
	return run;
}

bool check_throttled(struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct snapshot_thread *worst = NULL;
	const struct snapshot_cgroup *group;
	double quota_cpus;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!worst ||
		    thread->figures[FIGURE_HELD].value > worst->figures[FIGURE_HELD].value)
			worst = thread;
	group = worst ? tightest_group(vm, worst) : NULL;
	if (!group || worst->figures[FIGURE_HELD].value < HELD_THRESHOLD)
		return false;

	quota_cpus = (double)group->quota_us / (double)group->period_us;
	exam->finding.loss = worst->figures[FIGURE_HELD].value;
	exam_name_thread(exam, vm, worst);
	fprintf(exam->evidence,
		" was held %.0f%% of the time by a quota of %.2f CPUs, of which this VM's vCPUs "
		"used "
		"%.0f%% and its other threads %.0f%%",
		100 * exam->finding.loss, quota_cpus,
		100 * run_below(vm, group, false) / quota_cpus,
		100 * run_below(vm, group, true) / quota_cpus);
	exam->finding.culprit =
		(struct culprit){ .kind = "cgroup", .name = group->path, .cgroup = group };
	exam->finding.advice = "Raise or remove the quota, unless it is meant to bite.";
	remedy_lift_quota(exam, group);
	return true;
}

static void state_wait(struct exam *exam, const struct snapshot_thread *thread,
		       const struct neighbour *neighbour)
{
	exam->finding.loss = thread->figures[FIGURE_WAIT].value;
	exam_name_thread(exam, exam->vm, thread);
	fprintf(exam->evidence, " ran %.0f%% of the time and waited %.0f%% for CPU%s %s",
		100 * thread->figures[FIGURE_RUN].value, 100 * exam->finding.loss,
		CPU_COUNT(&thread->cpus) == 1 ? "" : "s", cpus_format(&thread->cpus).text);
	neighbour_blame(exam, neighbour);
}

bool check_contended(struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst(exam, true, FIGURE_WAIT);
	struct neighbour neighbour;

	if (exam_figure(exam, FIGURE_WORST_WAIT) < WAIT_THRESHOLD)
		return false;
	neighbour = neighbour_of(exam, worst);
	/* Then it mostly waits for itself, which other findings explain. */
	if (exam_figure(exam, FIGURE_STACKED) >= STACKED_THRESHOLD &&
	    neighbour.run < exam_figure(exam, FIGURE_WORST_WAIT) / 2)
		return false;
	state_wait(exam, worst, &neighbour);
	remedy_outweigh(exam, &neighbour);
	return true;
}

bool check_io_starved(struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst(exam, false, FIGURE_WAIT);
	struct neighbour neighbour;
	int cpu;

	if (exam_figure(exam, FIGURE_IO_WAIT) < WAIT_THRESHOLD)
		return false;
	neighbour = neighbour_of(exam, worst);
	state_wait(exam, worst, &neighbour);

	cpu = neighbour_quietest_cpu(exam, &worst->cpus);
	if (!neighbour.realtime_tid && cpu >= 0 &&
	    (exam->load[cpu] < 0.5 || neighbour.culprit.pid == exam->vm->pid)) {
		exam->finding.advice = "Move the thread to a quieter CPU.";
		remedy_pin(exam, worst, cpu);
	} else if (!neighbour.realtime_tid && exam->could_schedule) {
		exam->finding.advice =
			"kvmsched runs a VM's I/O threads promptly, within the VM's share.";
		fputs("kvmsched run", exam->command);
	} else {
		remedy_outweigh(exam, &neighbour);
	}
	return true;
}

bool check_stacked(struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst(exam, true, FIGURE_STACKED);

	/* Siblings that share a CPU wait for each other; if they do not, the looks were unlucky. */
	if (exam_figure(exam, FIGURE_STACKED) < STACKED_THRESHOLD ||
	    exam_figure(exam, FIGURE_WORST_WAIT) < WAIT_THRESHOLD || exam_is_oversized(exam))
		return false;
	exam->finding.loss =
		exam_figure(exam, FIGURE_STACKED) * exam_figure(exam, FIGURE_WORST_WAIT);
	exam_name_thread(exam, exam->vm, worst);
	fprintf(exam->evidence,
		" was runnable on the same CPU as a sibling in %.0f%% of %u looks; vCPUs waited up "
		"to "
		"%.0f%% of the time",
		100 * exam_figure(exam, FIGURE_STACKED), worst->look.nr_looks - 1,
		100 * exam_figure(exam, FIGURE_WORST_WAIT));

	exam->finding.culprit = culprit_setting(
		exam_pin_of(exam, worst) >= 0 ? "its vCPUs' pins" : "the scheduler's placement");
	if (exam->could_scatter && exam_pin_of(exam, worst) < 0) {
		exam->finding.advice =
			exam->could_schedule
				? "kvmsched keeps siblings apart without pinning them."
				: "kvmsched keeps siblings apart for as long as they contend.";
		fputs("kvmsched run", exam->command);
	} else {
		exam->finding.advice = "Give each vCPU a CPU of its own.";
		remedy_spread(exam);
	}
	return true;
}
