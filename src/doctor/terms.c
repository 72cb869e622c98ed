// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/terms.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "doctor/rival.h"
#include "stats/demand.h"

/* Of its vCPUs. A VM that wants less is favoured as it wakes, and one that wants more is a batch.
 */
#define LIGHT 0.5
#define GREEDY 0.8
/* A reservation leaves room for bursts, and comes in half CPUs. */
#define RESERVE_MARGIN 1.25
/* Of the CPUs that a VM may use; the daemon grants no more. */
#define RESERVABLE 0.9

bool terms_can_help(const struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
	return snapshot_runs_scx(snapshot) ||
	       (!snapshot->sched.affinity.on && !diagnosis->obstacles.nr);
}

static struct terms terms_of(const struct snapshot_vm *vm)
{
	return vm_terms(vm) ? *vm_terms(vm) : (struct terms){ 0 };
}

static bool wants(const struct snapshot_vm *vm, double part)
{
	return demand_of(vm) >= part * (double)vm->nr_vcpus;
}

/* In CPUs; 0 if the VM has as much already. */
static double reserve_for(const struct model *model, const struct snapshot_vm *vm)
{
	const cpu_set_t mask = vm_cpus(vm), cpus = snapshot_cpus_of(model->snapshot, &mask);
	const double wanted = ceil(2 * RESERVE_MARGIN * demand_of(vm)) / 2;
	const double amount =
		fmin(fmin(wanted, (double)vm->nr_vcpus), RESERVABLE * CPU_COUNT(&cpus));
	const unsigned int asked = vm->sched ? vm->sched->asked_reserve : 0;

	return (double)asked / RESERVE_CPU < amount - 0.05 ? amount : 0;
}

static bool advise_own(FILE *out, const struct model *model, const struct runner *victim)
{
	const struct snapshot_vm *vm = victim->vm;
	const double reserve = victim->thread->kind == THREAD_VCPU ? reserve_for(model, vm) : 0;
	const bool needs_class = victim->thread->kind == THREAD_VCPU && !wants(vm, LIGHT) &&
				 terms_of(vm).class != CLASS_LATENCY;

	if (reserve > 0)
		fprintf(out, "kvmsched's 'reserve = %g' would guarantee %s that much CPU time%s",
			reserve, vm_caption(vm).text,
			needs_class ? ", and 'class = latency' would run it as soon as it wakes. "
				    : ". ");
	else if (needs_class)
		fprintf(out, "kvmsched's 'class = latency' would run %s as soon as it wakes. ",
			vm_caption(vm).text);
	return reserve > 0 || needs_class;
}

static bool advise_for_rival(FILE *out, const struct model *model, const struct runner *victim)
{
	const struct runner *rival = rival_to_blame(model, victim).busiest;

	if (!rival || !rival->vm || rival->vm == victim->vm || !wants(rival->vm, GREEDY) ||
	    terms_of(rival->vm).reserve)
		return false;
	fprintf(out,
		"If the work of %s can wait, kvmsched's 'class = spare' makes it give way, and a "
		"'limit' caps it. ",
		vm_caption(rival->vm).text);
	return true;
}

bool terms_advise(FILE *out, const struct model *model, const struct runner *victim)
{
	const bool has_own = advise_own(out, model, victim);

	return advise_for_rival(out, model, victim) || has_own;
}

void terms_advise_floor(FILE *out, const struct change *change)
{
	const struct runner *rival = change->subject;
	const char *path = rival->task	   ? rival->task->cgroup
			   : rival->unseen ? rival->unseen->path
					   : "";

	if (text_ends_with(path, ".service") && !text_after(path, "/user.slice"))
		fprintf(out,
			"If the VMs depend on that service, 'reserve' in kvmsched's section "
			"[service %s] guarantees it some CPU time. ",
			basename(path));
}
