// SPDX-License-Identifier: GPL-2.0-only
/* Threads that want to run and do not. */
#include <math.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "doctor/remedy.h"
#include "stats/demand.h"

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

static bool is_within(const char *path, const struct snapshot_cgroup *group)
{
	const char *rest = path ? text_after(path, group->path) : NULL;

	return rest && (!*rest || *rest == '/');
}

/* The same for all that is not the VM's. */
static double others_below(const struct exam *exam, const struct snapshot_cgroup *group)
{
	const struct snapshot *snapshot = exam->snapshot;
	double run = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		run += vm != exam->vm && is_within(vm_cgroup_path(vm), group) ? demand_met(vm) : 0;
	array_for_each(task, snapshot->tasks, snapshot->nr_tasks)
		run += is_within(task->cgroup, group) ? task->run : 0;
	array_for_each(other, snapshot->groups, snapshot->nr_groups)
		run += is_within(other->path, group) ? other->unseen_run : 0;
	return run;
}

/* The limit that kvmsched itself enforces is always the operator's wish. */
static void blame_limit(struct exam *exam, const struct snapshot_thread *worst)
{
	const struct sched_vm *known = exam->vm->sched;
	const bool is_spent =
		known->credit.is_spent && known->terms.limit == known->credit.baseline;
	const char *key = is_spent ? "baseline" : "limit";

	exam->finding.loss = worst->figures[FIGURE_HELD].value;
	exam->finding.is_meant = true;
	exam->finding.culprit = culprit_setting(key);
	exam_name_thread(exam->evidence, exam->vm, worst, false);
	fprintf(exam->evidence, " was held %.0f%% of the time by its %s of %.2f CPUs%s",
		100 * exam->finding.loss, key, vm_limit(exam->vm),
		is_spent ? ", since its credit is spent" : "");
	fprintf(exam->draft.advice,
		"Its own limit is at work. If that is meant, 'ignore = throttled' hides this. If "
		"not, "
		"raise '%s' in kvmsched's configuration. ",
		key);
}

bool check_throttled(struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const struct snapshot_thread *worst = NULL;
	const struct snapshot_cgroup *group;
	double quota_cpus, vcpus_part;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!worst ||
		    thread->figures[FIGURE_HELD].value > worst->figures[FIGURE_HELD].value)
			worst = thread;
	if (!worst || worst->figures[FIGURE_HELD].value < HELD_THRESHOLD)
		return false;
	group = tightest_group(vm, worst);
	/* Of a limit and a quota, the quota is to blame only if it explains most of the time. */
	if (vm_limit(vm) > 0 &&
	    (!group || group->throttled < worst->figures[FIGURE_HELD].value / 2)) {
		blame_limit(exam, worst);
		return true;
	}
	if (!group)
		return false;

	quota_cpus = (double)group->quota_us / (double)group->period_us;
	/* The sample is no whole number of the quota's periods, and may hold a little more. */
	vcpus_part = fmin(run_below(vm, group, false) / quota_cpus, 1);
	exam->finding.loss = worst->figures[FIGURE_HELD].value;
	exam_name_thread(exam->evidence, vm, worst, false);
	fprintf(exam->evidence,
		" was held %.0f%% of the time by a quota of %.2f CPUs, of which this VM's vCPUs "
		"used %.0f%% and its other threads %.0f%%",
		100 * exam->finding.loss, quota_cpus, 100 * vcpus_part,
		100 * fmin(run_below(vm, group, true) / quota_cpus, 1 - vcpus_part));
	exam->finding.culprit =
		(struct culprit){ .kind = "cgroup", .name = group->path, .cgroup = group };
	/* Not if it was meant to let all vCPUs run, or if others have used it up. */
	exam->finding.is_meant = vm_owns_cgroup(vm, group) && quota_cpus < (double)vm->nr_vcpus &&
				 run_below(vm, group, false) > 3 * (run_below(vm, group, true) +
								    others_below(exam, group));
	fputs(exam->finding.is_meant ? "Its own quota is at work. If that is meant, 'ignore = "
				       "throttled' hides this. If not, lift it. "
				     : "Raise or remove the quota. ",
	      exam->draft.advice);
	remedy_lift_quota(exam->draft.command, vm, group);
	if (!ftell(exam->draft.command))
		fputs("It comes from spec.template.spec.domain.resources.limits.cpu, from "
		      "dedicated CPUs, from the instance type or from the namespace, and changes "
		      "only with a restart of the VM. ",
		      exam->draft.advice);
	return true;
}

bool check_reserve_short(struct exam *exam)
{
	const struct sched_vm *known = exam->vm->sched ?: exam->vm->steered;

	if (!known || known->terms.reserve >= known->asked_reserve)
		return false;
	fprintf(exam->evidence, "only %.2f of the %.2f CPUs of its reservation are guaranteed",
		(double)known->terms.reserve / RESERVE_CPU,
		(double)known->asked_reserve / RESERVE_CPU);
	exam->finding.severity = SEVERITY_WARNING;
	exam->finding.culprit = culprit_setting("reserve");
	fputs(exam->vm->steered ? "The affinity backend cannot keep reservations. Boot a kernel "
				  "with sched_ext. "
				: "Together, the reservations ask for more than nine tenths of the "
				  "CPUs that their VMs may use. Lower some, or move a VM away. ",
	      exam->draft.advice);
	return true;
}

static void state_wait(struct exam *exam, const struct snapshot_thread *thread)
{
	const cpu_set_t *cpus = &thread->cpus;

	exam->finding.loss = thread->figures[FIGURE_WAIT].value;
	exam_name_thread(exam->evidence, exam->vm, thread, false);
	fprintf(exam->evidence, " ran %.0f%% of the time and waited %.0f%% for CPU%s %s",
		100 * thread->figures[FIGURE_RUN].value, 100 * exam->finding.loss,
		CPU_COUNT(cpus) == 1 ? "" : "s", cpus_format(cpus).text);
	if (CPU_COUNT(cpus) && !cpus_contain(cpus, &exam->snapshot->online))
		fprintf(exam->evidence, ", to which its %s confines it",
			cpus_contain(cpus, &thread->cpuset) ? "cpuset" : "mask");
	exam_blame_rival(exam, thread);
}

bool check_contended(struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst_vcpu(exam, FIGURE_WAIT);

	if (!worst || exam_worst_wait(exam) < WAIT_THRESHOLD)
		return false;
	/* Then it mostly waits for itself, which other findings explain. */
	if (exam_figure(exam, FIGURE_STACKED) >= STACKED_THRESHOLD &&
	    exam_rival_of(exam, worst).run < exam_worst_wait(exam) / 2)
		return false;
	state_wait(exam, worst);
	return true;
}

bool check_io_starved(struct exam *exam)
{
	const struct snapshot_thread *worst = waits_worst_helper(exam->vm);

	if (!worst || worst->figures[FIGURE_WAIT].value < WAIT_THRESHOLD)
		return false;
	state_wait(exam, worst);
	return true;
}

bool check_stacked(struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst_vcpu(exam, FIGURE_STACKED);

	/* Siblings that share a CPU wait for each other; if they do not, the looks were unlucky. */
	if (!worst || exam_figure(exam, FIGURE_STACKED) < STACKED_THRESHOLD ||
	    exam_worst_wait(exam) < WAIT_THRESHOLD || exam_is_oversized(exam))
		return false;
	exam->finding.loss = exam_figure(exam, FIGURE_STACKED) * exam_worst_wait(exam);
	exam->finding.victim = worst;
	exam_name_thread(exam->evidence, exam->vm, worst, false);
	fprintf(exam->evidence,
		" was runnable on the same CPU as a sibling in %.0f%% of the looks; vCPUs waited "
		"up to %.0f%% of the time",
		100 * exam_figure(exam, FIGURE_STACKED), 100 * exam_worst_wait(exam));
	/* On full CPUs, no placement could have given each vCPU one of its own. */
	if (exam_pin_of(exam, worst) < 0 && model_full_pool(exam->model, &worst->cpus))
		exam_blame_rival(exam, worst);
	else
		exam->finding.culprit = culprit_setting(exam_pin_of(exam, worst) >= 0
								? "its vCPUs' pins"
								: "the scheduler's placement");
	return true;
}
