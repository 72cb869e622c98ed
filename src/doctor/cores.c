// SPDX-License-Identifier: GPL-2.0-only
/*
 * Masks that keep a busy vCPU on a shared or a slow core while a better one idles. What that costs
 * depends on the guest's code, so these findings give no loss.
 */
#include "base/array.h"
#include "base/cpus.h"
#include "doctor/checks.h"
#include "doctor/moving.h"

/* Of the time. */
#define BUSY 0.5

static bool knows_cores(struct exam *exam)
{
	const struct snapshot *snapshot = exam->snapshot;

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		if (cpu->core || cpu->is_slow)
			return true;
	exam->why_not = "the CPUs' cores are unknown";
	return false;
}

static bool is_busy_vcpu(const struct exam *exam, const struct runner *runner)
{
	return runner->vm == exam->vm && runner->thread->kind == THREAD_VCPU && runner->run >= BUSY;
}

static cpu_set_t better_cpus(const struct exam *exam, const struct runner *vcpu)
{
	cpu_set_t cpus = plan_reach(exam->model, vcpu);

	CPU_AND(&cpus, &cpus, &exam->free_cpus);
	return cpus;
}

/* Returns whether the vCPU is the first of its VM that could do better, and begins the evidence. */
static bool note_if_confined(struct exam *exam, const struct runner *vcpu)
{
	const cpu_set_t *own = model_cpus(exam->model, vcpu), better = better_cpus(exam, vcpu);
	struct finding *finding = &exam->finding;

	if (!CPU_COUNT(&better))
		return false;
	CPU_OR(&finding->poor_cpus, &finding->poor_cpus, own);
	if (finding->slowed)
		return false;
	finding->slowed = vcpu->thread;
	finding->severity = SEVERITY_WARNING;
	exam_name_thread(exam->evidence, exam->vm, vcpu->thread, false);
	fprintf(exam->evidence,
		" ran %.0f%% of the time, and may use only CPU%s %s, although %s %s free; ",
		100 * vcpu->run, CPU_COUNT(own) == 1 ? "" : "s", cpus_format(own).text,
		cpus_format(&better).text, CPU_COUNT(&better) == 1 ? "is" : "are");
	return true;
}

/* A guest knows which of its own vCPUs share a core, and two on one CPU are another finding. */
static const struct runner *core_mate(const struct model *model, const struct runner *vcpu)
{
	const cpu_set_t core = snapshot_core_of(model->snapshot, runner_cpu(vcpu));

	if (CPU_COUNT(&core) < 2 || !cpus_contain(&core, model_cpus(model, vcpu)))
		return NULL;
	array_for_each(other, model->runners, model->nr_runners)
		if (other->vm != vcpu->vm && other->run >= BUSY && !runner_yields_to(other, vcpu) &&
		    cpus_contain(&core, model_cpus(model, other)) &&
		    (other->mask != vcpu->mask || !runner_is_pinned_vcpu(model, vcpu)))
			return other;
	return NULL;
}

bool check_shared_core(struct exam *exam)
{
	const struct model *model = exam->model;

	if (!knows_cores(exam))
		return false;
	array_for_each(runner, model->runners, model->nr_runners) {
		const struct runner *mate =
			is_busy_vcpu(exam, runner) ? core_mate(model, runner) : NULL;

		if (!mate || !note_if_confined(exam, runner))
			continue;
		exam->finding.culprit = exam_name_rival(exam, mate);
		fprintf(exam->evidence, " ran %.0f%% of the time on the same core",
			100 * mate->run);
		fputs("The threads of a core share its speed, so give busy vCPUs a core each. ",
		      exam->draft.advice);
	}
	return exam->finding.slowed;
}

bool check_slow_core(struct exam *exam)
{
	const struct model *model = exam->model;
	cpu_set_t slow = { 0 };

	if (!knows_cores(exam))
		return false;
	array_for_each(cpu, exam->snapshot->cpus, exam->snapshot->nr_cpus)
		if (cpu->is_slow)
			CPU_SET(cpu->id, &slow);
	array_for_each(runner, model->runners, model->nr_runners) {
		if (!is_busy_vcpu(exam, runner) ||
		    !cpus_contain(&slow, model_cpus(model, runner)) ||
		    !note_if_confined(exam, runner))
			continue;
		fprintf(exam->evidence, "CPUs %s are this host's slow ones",
			cpus_format(&slow).text);
		exam->finding.culprit = culprit_setting("its vCPUs' pins");
		fputs("Let it use a fast core, unless it is meant to save power. ",
		      exam->draft.advice);
	}
	return exam->finding.slowed;
}
