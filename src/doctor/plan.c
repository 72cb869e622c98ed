// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/plan.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"

/* About a second. Past it, the plan stays as it is. */
#define MAX_STEPS 100000000
#define LEAST_GAIN 0.15
#define HARM_CPUS 0.02

bool plan_moves_whole(const struct snapshot_vm *vm)
{
	const struct snapshot_thread *leader = vm ? vm_find_thread(vm, vm->pid) : NULL;

	if (!leader || vm->identity.manager != MANAGER_PROXMOX)
		return false;
	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->pid == vm->pid && !CPU_EQUAL(&thread->cpus, &leader->cpus))
			return false;
	return true;
}

bool plan_moves_together(const struct runner *subject, const cpu_set_t *from, const cpu_set_t *to)
{
	if (!subject->vm ||
	    (CPU_COUNT(to) == 1 && CPU_COUNT(from) > 1 && subject->vm->nr_vcpus > 1))
		return false;
	return plan_moves_whole(subject->vm) ||
	       (subject->thread->kind == THREAD_VCPU && CPU_COUNT(from) > 1);
}

static bool moves_with(const struct model *model, const struct change *change,
		       const struct runner *runner)
{
	const struct runner *subject = change->subject;

	if (runner == subject)
		return true;
	if (runner->mask != change->from || !subject->vm || runner->vm != subject->vm)
		return false;
	if (plan_moves_together(subject, &model->masks[change->from].cpus,
				&model->masks[change->to].cpus))
		return runner->thread->kind == THREAD_VCPU || plan_moves_whole(subject->vm);
	/* libvirt pins all of an emulator's threads at once. */
	return subject->vm->identity.manager == MANAGER_LIBVIRT &&
	       runner->thread->kind != THREAD_VCPU && subject->thread->kind != THREAD_VCPU &&
	       runner->thread->cgroup == subject->thread->cgroup;
}

/* All that stand beside the subject in its group, and in the victim's way. */
bool plan_renices(const struct model *model, const struct change *change,
		  const struct runner *runner)
{
	return runner_may_be_reniced(runner) && runner->group == change->subject->group &&
	       !runner->realtime && runner->task->nice < change->to &&
	       cpus_intersect(&runner->task->cpus, &change->victim->thread->cpus);
}

static void apply(struct model *model, const struct change *change)
{
	if (change->kind == CHANGE_RAISE || change->kind == CHANGE_LOWER)
		model->groups[change->group].weight = change->to;
	array_for_each(runner, model->runners, model->nr_runners) {
		if (change->kind == CHANGE_MOVE && moves_with(model, change, runner)) {
			runner->mask = change->to;
			runner->moved_with = change->subject;
		} else if (change->kind == CHANGE_RENICE && plan_renices(model, change, runner)) {
			runner->nice = change->to;
		} else if (change->kind == CHANGE_DEMOTE && runner == change->subject) {
			runner->realtime = false;
		} else if (change->kind == CHANGE_VACATE && !runner->vm) {
			runner->demand = 0;
		}
	}
	model_share(model);
}

static bool passes(const struct model *model, const struct runner *before,
		   const struct change *change, enum bar bar)
{
	const struct runner *victim = change->victim;
	const double old_loss = runner_loss(&before[victim - model->runners]);
	double gain = 0;

	array_for_each(runner, model->runners, model->nr_runners) {
		const double had = before[runner - model->runners].share;

		if (runner->vm &&
		    runner->share < fmin(had, runner->demand * (1 - TOLERABLE_LOSS)) - HARM_CPUS)
			return false;
		gain += runner->vm ? runner->share - had : 0;
	}
	if (bar == BAR_HARMLESS || runner_loss(victim) <= fmax(TOLERABLE_LOSS, change->goal))
		return true;
	return bar == BAR_HELPS && runner_loss(victim) < old_loss &&
	       gain >= LEAST_GAIN * victim->demand;
}

/* A later weight for a group replaces an earlier one. */
static int record(struct plan *plan, struct change change)
{
	array_for_each(earlier, plan->changes, plan->nr_changes) {
		if (earlier->kind == change.kind && change.kind >= CHANGE_RAISE &&
		    earlier->group == change.group) {
			earlier->to = change.to;
			return 0;
		}
	}
	return ARRAY_APPEND(plan->changes, plan->nr_changes, change);
}

/* Applies a change, and returns the runners as they were; or NULL if the plan has to end. */
static struct runner *venture(struct plan *plan, const struct change *change)
{
	struct model *model = plan->model;
	const size_t size = model->nr_runners * sizeof(*model->runners);
	AUTO_FREE struct runner *before = malloc(size);

	plan->err = plan->err ?: before ? 0 : -ENOMEM;
	plan->is_cut_short = model->nr_steps > MAX_STEPS;
	if (!before || plan->err || plan->is_cut_short)
		return NULL;
	memcpy(before, model->runners, size);
	apply(model, change);
	return TAKE(before);
}

static void take_back(struct model *model, const struct change *change, const struct runner *before)
{
	memcpy(model->runners, before, model->nr_runners * sizeof(*before));
	if (change->kind == CHANGE_RAISE || change->kind == CHANGE_LOWER)
		model->groups[change->group].weight = change->from;
}

bool plan_try(struct plan *plan, struct change change, enum bar bar)
{
	AUTO_FREE struct runner *before = venture(plan, &change);
	const bool has_passed = before && passes(plan->model, before, &change, bar);

	if (has_passed)
		plan->err = record(plan, change);
	else if (before)
		take_back(plan->model, &change, before);
	return has_passed;
}

double plan_foresee(struct plan *plan, struct change change)
{
	AUTO_FREE struct runner *before = venture(plan, &change);
	const double loss = runner_loss(change.victim);

	if (before)
		take_back(plan->model, &change, before);
	return loss;
}

void plan_impose(struct plan *plan, struct change change)
{
	apply(plan->model, &change);
	plan->err = plan->err ?: record(plan, change);
}
