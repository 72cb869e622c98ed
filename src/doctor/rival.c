// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/rival.h"

#include <string.h>

#include "base/array.h"
#include "base/cpus.h"

#define NOTICEABLE_CPUS 0.05
/* A VM stands out if it uses this part of the CPUs, or this many times what the others do. */
#define LARGE_PART 0.25
#define LARGE_FACTOR 4

struct search {
	const struct model *model;
	const struct runner *victim;
	const cpu_set_t *cpus;
	bool planned;
};

/* All the VMs or processes that are in the way. */
struct field {
	struct rival busiest;
	double run;
	unsigned int nr;
};

static bool is_same(const struct runner *a, const struct runner *b)
{
	return a->vm == b->vm && a->unseen == b->unseen &&
	       (a->task ? a->task->pid : 0) == (b->task ? b->task->pid : 0);
}

/*
 * What a runner used of the CPUs. One that may also run elsewhere counts where it was seen. If it
 * roams, one look says little, and it counts evenly on all its CPUs.
 */
static double run_in_the_way(const struct search *search, const struct runner *runner)
{
	const struct runner *victim = search->victim;
	const cpu_set_t *own = model_cpus(search->model, runner);
	const double run = search->planned ? runner->share : runner->run;
	cpu_set_t both;

	if (runner == victim || runner_yields_to(runner, victim) ||
	    (runner->vm == victim->vm &&
	     (victim->thread->kind == THREAD_VCPU || runner->thread->kind != THREAD_VCPU)))
		return 0;
	CPU_AND(&both, own, search->cpus);
	if (!CPU_COUNT(&both))
		return 0;
	if (runner->unseen || CPU_EQUAL(&both, own))
		return run;
	if (!search->planned &&
	    (runner->task ? runner->task->has_moved : runner->thread->has_moved))
		return run * CPU_COUNT(&both) / CPU_COUNT(own);
	return CPU_ISSET(runner_cpu(runner), search->cpus) ? run : 0;
}

/* A service may be many processes, of which each is small. */
static double run_of_cgroup(const struct search *search, const struct runner *member)
{
	double run = 0;

	array_for_each(runner, search->model->runners, search->model->nr_runners)
		if (runner->task && strcmp(runner->task->cgroup, member->task->cgroup) == 0)
			run += run_in_the_way(search, runner);
	return run;
}

/* The threads of a VM are adjacent, and those of a process mostly. */
static struct field survey_field(const struct search *search, bool of_vms)
{
	struct field field = { 0 };
	struct rival next = { 0 };
	double busiest_run = 0;

	array_for_each(runner, search->model->runners, search->model->nr_runners) {
		const double run = !!runner->vm == of_vms ? run_in_the_way(search, runner) : 0;

		if (run <= 0)
			continue;
		if (!next.busiest || !is_same(runner, next.busiest))
			next = (struct rival){ .busiest = runner, .run = busiest_run = 0 };
		field.nr += next.run < NOTICEABLE_CPUS && next.run + run >= NOTICEABLE_CPUS;
		field.run += run;
		next.run += run;
		if (run > busiest_run) {
			next.busiest = runner;
			busiest_run = run;
		}
		field.busiest = next.run > field.busiest.run ? next : field.busiest;
	}
	return field;
}

static struct rival busiest_outsider(const struct search *search)
{
	const struct rival best = survey_field(search, false).busiest;
	const double all =
		best.busiest && best.busiest->task ? run_of_cgroup(search, best.busiest) : 0;

	return all > 1.5 * best.run ? (struct rival){ best.busiest, all, true, NULL } : best;
}

static struct rival if_noticeable(struct rival rival)
{
	return rival.run >= NOTICEABLE_CPUS ? rival : (struct rival){ 0 };
}

struct rival rival_in_plan(const struct model *model, const struct runner *victim, bool vms_too)
{
	const struct search search = { model, victim, model_cpus(model, victim), true };
	const struct rival vm = vms_too ? survey_field(&search, true).busiest : (struct rival){ 0 };
	const struct rival outsider = busiest_outsider(&search);

	return if_noticeable(vm.run > outsider.run ? vm : outsider);
}

/* Among many VMs some VM is always the busiest, and that is no fault of its own. */
static bool stands_out(const struct search *search, const struct field *vms)
{
	const struct snapshot_vm *own = search->victim->vm;
	const double run = vms->busiest.run;

	if (vms->nr < 2 || run >= LARGE_PART * CPU_COUNT(search->cpus))
		return true;
	return run >= LARGE_FACTOR * (vms->run - run) / (vms->nr - 1) &&
	       run > own->figures[FIGURE_RUN].value * (double)own->nr_vcpus;
}

static struct rival blame_on(const struct model *model, const struct runner *victim,
			     const cpu_set_t *cpus)
{
	const struct search search = { model, victim, cpus, false };
	const struct field vms = survey_field(&search, true);
	const struct rival outsider = busiest_outsider(&search);

	if (vms.busiest.run > outsider.run && stands_out(&search, &vms))
		return if_noticeable(vms.busiest);
	return outsider.run >= vms.busiest.run / 2 ? if_noticeable(outsider) : (struct rival){ 0 };
}

/* A neighbour that could run elsewhere, but finds that full too, was only pushed here. */
struct rival rival_to_blame(const struct model *model, const struct runner *victim)
{
	const cpu_set_t *own = model_cpus(model, victim), *wider;
	const struct rival near = blame_on(model, victim, own);
	struct rival far;

	wider = near.busiest ? model_cpus(model, near.busiest) : &model->snapshot->online;
	if (cpus_contain(own, wider) || !cpus_contain(wider, own) ||
	    (near.busiest && !near.busiest->vm) || !model_full_pool(model, wider))
		return near;
	far = blame_on(model, victim, wider);
	if (near.busiest && far.busiest && is_same(near.busiest, far.busiest))
		return near;
	far.wider = wider;
	return far;
}
