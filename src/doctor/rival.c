// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/rival.h"

#include <string.h>

#include "base/array.h"
#include "base/cpus.h"

#define NOTICEABLE_CPUS 0.05

static bool is_same(const struct runner *a, const struct runner *b)
{
	return a->vm == b->vm && a->unseen == b->unseen &&
	       (a->task ? a->task->pid : 0) == (b->task ? b->task->pid : 0);
}

/* One that may also run elsewhere counts where it was last seen. */
static bool is_in_the_way(const struct model *model, const struct runner *runner,
			  const struct runner *victim)
{
	const cpu_set_t *own = model_cpus(model, runner), *wanted = model_cpus(model, victim);

	if (runner == victim || runner_yields_to(runner, victim) || !cpus_intersect(own, wanted) ||
	    (runner->vm == victim->vm &&
	     (victim->thread->kind == THREAD_VCPU || runner->thread->kind != THREAD_VCPU)))
		return false;
	return runner->unseen || cpus_contain(wanted, own) ||
	       CPU_ISSET(runner->task ? runner->task->cpu : runner->thread->look.cpu, wanted);
}

/* A service may be many processes, of which each is small. */
static double run_of_cgroup(const struct model *model, const struct runner *member,
			    const struct runner *victim, bool planned)
{
	double run = 0;

	array_for_each(runner, model->runners, model->nr_runners)
		if (runner->task && strcmp(runner->task->cgroup, member->task->cgroup) == 0 &&
		    is_in_the_way(model, runner, victim))
			run += planned ? runner->share : runner->run;
	return run;
}

/* The threads of a VM are adjacent, and those of a process mostly. */
static struct rival busiest_of(const struct model *model, const struct runner *victim, bool of_vms,
			       bool planned)
{
	struct rival best = { 0 }, next = { 0 };
	double busiest_run = 0;

	array_for_each(runner, model->runners, model->nr_runners) {
		const double run = planned ? runner->share : runner->run;

		if (!!runner->vm != of_vms || !is_in_the_way(model, runner, victim))
			continue;
		if (!next.busiest || !is_same(runner, next.busiest))
			next = (struct rival){ .busiest = runner, .run = busiest_run = 0 };
		next.run += run;
		if (run > busiest_run) {
			next.busiest = runner;
			busiest_run = run;
		}
		best = next.run > best.run ? next : best;
	}
	return best;
}

struct rival rival_of(const struct model *model, const struct runner *victim, bool vms_too,
		      bool planned)
{
	const struct rival vm =
		vms_too ? busiest_of(model, victim, true, planned) : (struct rival){ 0 };
	struct rival best = busiest_of(model, victim, false, planned);
	const double all = best.busiest && best.busiest->task
				   ? run_of_cgroup(model, best.busiest, victim, planned)
				   : 0;

	if (all > 1.5 * best.run)
		best = (struct rival){ best.busiest, all, true };
	best = vm.run > best.run ? vm : best;
	return best.run >= NOTICEABLE_CPUS ? best : (struct rival){ 0 };
}
