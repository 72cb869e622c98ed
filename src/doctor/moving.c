// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/moving.h"

#include <math.h>

#include "base/array.h"
#include "base/cpus.h"

/* A CPU with more on it than this is no refuge. */
#define BUSY_CPU 0.9
/* For a move that nothing forces. */
#define QUIET_CPU 0.3

struct loads {
	double of[CPU_SETSIZE];
};

/* What runs within one mask. */
struct filling {
	const cpu_set_t *cpus;
	double share;
};

static int narrowest_first(const void *left, const void *right)
{
	const struct filling *a = left, *b = right;

	return COMPARE(CPU_COUNT(a->cpus), CPU_COUNT(b->cpus));
}

static void fill(struct loads *loads, const struct filling *filling)
{
	double all = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		all += CPU_ISSET(cpu, filling->cpus) ? fmax(1 - loads->of[cpu], 1e-4) : 0;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, filling->cpus))
			loads->of[cpu] += filling->share * fmax(1 - loads->of[cpu], 1e-4) / all;
}

static bool is_pinned_vcpu(const struct model *model, const struct runner *runner)
{
	return runner->thread && runner->thread->kind == THREAD_VCPU &&
	       CPU_COUNT(model_cpus(model, runner)) == 1;
}

/*
 * Threads take the room that narrower masks leave. A pinned vCPU fills its CPU, even if idle,
 * unless it is spare.
 */
static void measure_loads(const struct model *model, const struct runner *without,
			  struct loads *loads)
{
	struct filling fillings[model->nr_masks];
	size_t nr = 0;

	*loads = (struct loads){ 0 };
	for (size_t i = 0; i < model->nr_masks; i++)
		fillings[i] = (struct filling){ &model->masks[i].cpus, 0 };
	array_for_each(runner, model->runners, model->nr_runners)
		if (runner != without)
			fillings[runner->mask].share +=
				is_pinned_vcpu(model, runner) && !vm_is_spare(runner->vm)
					? 1
					: runner->share;
	for (size_t i = 0; i < model->nr_masks; i++)
		if (fillings[i].share > 0)
			fillings[nr++] = fillings[i];
	array_sort(fillings, nr, sizeof(*fillings), narrowest_first);
	array_for_each(filling, fillings, nr)
		fill(loads, filling);
}

/* Takes it out of @options. Returns -1 if none has less than @limit. */
static int take_quietest(const struct loads *loads, cpu_set_t *options, double limit)
{
	int quietest = -1;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, options) &&
		    loads->of[cpu] < (quietest < 0 ? limit : loads->of[quietest] - 0.05))
			quietest = cpu;
	if (quietest >= 0)
		CPU_CLR(quietest, options);
	return quietest;
}

static cpu_set_t without(const cpu_set_t *all, const cpu_set_t *some)
{
	cpu_set_t rest;

	CPU_OR(&rest, all, some);
	CPU_XOR(&rest, &rest, some);
	return rest;
}

static cpu_set_t nodes_of(const struct snapshot *snapshot, const cpu_set_t *cpus)
{
	cpu_set_t all = *cpus;

	array_for_each(node, snapshot->nodes, snapshot->nr_nodes)
		if (cpus_intersect(&node->cpus, cpus))
			CPU_OR(&all, &all, &node->cpus);
	return snapshot->nr_nodes ? all : snapshot->online;
}

/* The kubelet owns the masks of a pod. */
static cpu_set_t cpuset_of(const struct model *model, const struct runner *runner)
{
	cpu_set_t cpus = { 0 };

	if (runner->task || (runner->vm && runner->vm->identity.manager != MANAGER_KUBEVIRT))
		CPU_AND(&cpus, runner->task ? &runner->task->cpuset : &runner->thread->cpuset,
			&model->snapshot->online);
	return cpus;
}

static bool try_mask(struct plan *plan, struct change change, const cpu_set_t *cpus, enum bar bar)
{
	change.from = change.subject->mask;
	change.to = CPU_COUNT(cpus) ? model_mask(plan->model, cpus) : change.from;
	plan->err = plan->err ?: change.to < 0 ? change.to : 0;
	return change.to != change.from && plan_try(plan, change, bar);
}

/* In CPUs, by all that would move. */
static double wanted_by(const struct model *model, const struct runner *subject)
{
	double demand = 0;

	if (!plan_moves_together(subject, model_cpus(model, subject), model_cpus(model, subject)))
		return subject->demand;
	array_for_each(runner, model->runners, model->nr_runners)
		demand += runner->vm == subject->vm && runner->mask == subject->mask
				  ? runner->demand
				  : 0;
	return demand;
}

/* Its threads would be in each other's way wherever the one CPU is. */
static bool is_cramped(const struct model *model, const struct runner *subject)
{
	size_t nr_active = 0;

	array_for_each(runner, model->runners,
		       plan_moves_whole(subject->vm) ? model->nr_runners : 0)
		nr_active += runner->vm == subject->vm && runner->mask == subject->mask &&
			     runner_is_active(runner);
	return nr_active > 1;
}

/* A thread that is pinned stays so. A wider mask is widened by as many CPUs as it wants. */
static bool move_within(struct plan *plan, struct change change, cpu_set_t options,
			const struct loads *loads, enum bar bar)
{
	const struct model *model = plan->model;
	const double wanted = wanted_by(model, change.subject);
	const bool stays_pinned = CPU_COUNT(model_cpus(model, change.subject)) == 1 &&
				  wanted < 1 + TOLERABLE_LOSS && !is_cramped(model, change.subject);
	cpu_set_t cpus = stays_pinned || change.subject->task ? (cpu_set_t){ 0 }
							      : *model_cpus(model, change.subject);
	double room = 0;

	if (!stays_pinned)
		options = without(&options, &model->snapshot->isolated);
	for (int cpu; room < wanted - TOLERABLE_LOSS || room == 0;
	     room += stays_pinned ? INFINITY : 1 - loads->of[cpu]) {
		cpu = take_quietest(loads, &options, bar == BAR_HARMLESS ? QUIET_CPU : BUSY_CPU);
		if (cpu < 0)
			break;
		CPU_SET(cpu, &cpus);
	}
	return try_mask(plan, change, &cpus, bar);
}

static bool has_moved(const struct plan *plan, const struct runner *subject)
{
	array_for_each(change, plan->changes, plan->nr_changes)
		if (change->kind == CHANGE_MOVE && change->subject->vm == subject->vm &&
		    (change->subject == subject || (subject->vm && change->to == subject->mask)))
			return true;
	return false;
}

bool plan_move(struct plan *plan, const struct runner *victim, const struct runner *subject,
	       enum bar bar)
{
	const struct model *model = plan->model;
	const cpu_set_t cpuset = cpuset_of(model, subject);
	const cpu_set_t own = subject->vm ? vm_cpus(subject->vm) : *model_cpus(model, subject);
	cpu_set_t near = nodes_of(model->snapshot, &own),
		  all = without(&cpuset, model_cpus(model, victim));
	struct change change = { .kind = CHANGE_MOVE, victim, subject };
	struct loads loads;

	if (!CPU_COUNT(&all) || has_moved(plan, subject))
		return false;
	measure_loads(model, subject, &loads);
	CPU_AND(&near, &near, &all);
	if (move_within(plan, change, near, &loads, bar))
		return true;
	change.leaves_node = true;
	return bar != BAR_HARMLESS && !CPU_EQUAL(&near, &all) &&
	       move_within(plan, change, all, &loads, bar);
}

/* The isolated CPU that a thread is stuck on, or -1. */
static int island_of(const struct model *model, const struct runner *runner)
{
	const int cpu = runner->thread ? (int)runner->thread->look.cpu
			: runner->task ? (int)runner->task->cpu
				       : -1;

	return cpu >= 0 && CPU_ISSET(cpu, &model->snapshot->isolated) &&
			       CPU_ISSET(cpu, model_cpus(model, runner))
		       ? cpu
		       : -1;
}

/* Whether a VM's unpinned vCPUs can keep to @cpus, which are not isolated, at nobody's cost. */
static bool fits(const struct model *model, const struct snapshot_vm *vm, const cpu_set_t *cpus)
{
	size_t nr_vcpus = vm->nr_vcpus;
	double there = 0, coming = 0;

	array_for_each(runner, model->runners, model->nr_runners) {
		if (is_pinned_vcpu(model, runner) &&
		    !cpus_intersect(model_cpus(model, runner), cpus))
			nr_vcpus -= runner->vm == vm;
		else if (island_of(model, runner) >= 0)
			coming += runner->vm == vm ? runner->demand : 0;
		else if (cpus_intersect(model_cpus(model, runner), cpus))
			there += runner->demand;
	}
	return (size_t)CPU_COUNT(cpus) >= nr_vcpus &&
	       (coming == 0 || there + coming <= CPU_COUNT(cpus));
}

/* The isolated CPU that it is on, unless that is taken; or else a free one; or none. */
static cpu_set_t island_for(const struct model *model, const struct runner *vcpu)
{
	const int own = island_of(model, vcpu);
	cpu_set_t options, cpus = { 0 };
	struct loads loads = { 0 };
	int cpu;

	CPU_AND(&options, model_cpus(model, vcpu), &model->snapshot->isolated);
	array_for_each(runner, model->runners, model->nr_runners) {
		cpu = island_of(model, runner);
		if (is_pinned_vcpu(model, runner))
			options = without(&options, model_cpus(model, runner));
		else if (runner != vcpu && cpu >= 0)
			loads.of[cpu] += runner->demand;
	}
	cpu = own >= 0 && CPU_ISSET(own, &options) ? own
						   : take_quietest(&loads, &options, QUIET_CPU);
	if (cpu >= 0)
		CPU_SET(cpu, &cpus);
	return cpus;
}

/* Returns whether a vCPU has been given an isolated CPU. */
static bool spread(struct plan *plan, const struct snapshot_vm *vm, bool may_pin)
{
	struct model *model = plan->model;
	bool needs_islands = false, has_pinned = false;

	array_for_each(runner, model->runners, model->nr_runners) {
		const cpu_set_t *own = model_cpus(model, runner);
		cpu_set_t cpus = without(own, &model->snapshot->isolated);
		int to;

		if (runner->vm != vm || runner->thread->kind != THREAD_VCPU || CPU_COUNT(own) < 2 ||
		    CPU_EQUAL(own, &cpus))
			continue;
		needs_islands = needs_islands || !fits(model, vm, &cpus);
		if (needs_islands)
			cpus = may_pin ? island_for(model, runner) : (cpu_set_t){ 0 };
		if (!CPU_COUNT(&cpus))
			continue;
		has_pinned |= needs_islands;
		to = model_mask(model, &cpus);
		if (to < 0)
			plan->err = to;
		else
			plan_impose(plan, (struct change){ CHANGE_MOVE, runner, runner,
							   .from = runner->mask, .to = to });
	}
	return has_pinned;
}

/* The model's shares know nothing of isolation, and so have no say. */
void plan_spread(struct plan *plan, const struct snapshot_vm *vm)
{
	/* The rest may fit once some have left. One mask for all threads would undo their pins. */
	if (vm->identity.manager != MANAGER_KUBEVIRT && spread(plan, vm, true) &&
	    !plan_moves_whole(vm))
		spread(plan, vm, false);
}

void plan_part(struct plan *plan, struct runner *vcpu)
{
	const struct model *model = plan->model;

	array_for_each(other, model->runners,
		       CPU_COUNT(model_cpus(model, vcpu)) == 1 ? model->nr_runners : 0) {
		const bool is_helper = other->vm && other->thread->kind != THREAD_VCPU;

		if (other != vcpu && other->vm && other->mask == vcpu->mask) {
			plan_move(plan, vcpu, is_helper && other->vm == vcpu->vm ? other : vcpu,
				  BAR_HARMLESS);
			return;
		}
	}
}
