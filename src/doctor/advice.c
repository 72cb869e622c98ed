// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/advice.h"

#include <limits.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "doctor/checks.h"
#include "doctor/moving.h"
#include "doctor/relief.h"
#include "doctor/remedy.h"
#include "doctor/terms.h"

/* Pins that overlap are one mistake, on however many CPUs. Other causes are masks. */
#define CAUSE_PINS INT_MAX

struct counsel {
	struct diagnosis *diagnosis;
	struct plan plan;
	const struct runner *before; /* the model's runners, as the host is now */
};

static bool is_about(const struct finding *finding, const struct runner *runner)
{
	const struct snapshot_thread *thread = finding->victim ?: finding->slowed;

	return thread && finding_counts(finding) && runner->vm == finding->vm &&
	       (runner->thread->kind == THREAD_VCPU) == (thread->kind == THREAD_VCPU);
}

static void relieve(struct counsel *counsel, const struct finding *finding)
{
	struct plan *plan = &counsel->plan;

	array_for_each(runner, plan->model->runners, plan->model->nr_runners) {
		if (!is_about(finding, runner) ||
		    runner->thread->figures[FIGURE_WAIT].value < WAIT_THRESHOLD)
			continue;
		/* One that gets its share can still wait for each of its short turns. */
		if (runner_loss(&counsel->before[runner - plan->model->runners]) <=
			    TOLERABLE_LOSS &&
		    runner->mask == counsel->before[runner - plan->model->runners].mask &&
		    runner->thread == finding->victim)
			plan_move(plan, runner, runner, BAR_HARMLESS);
		plan_relieve(plan, runner);
	}
}

/* The findings come worst first. */
static void make_plan(struct counsel *counsel)
{
	const struct diagnosis *diagnosis = counsel->diagnosis;
	struct plan *plan = &counsel->plan;
	struct model *model = plan->model;

	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings) {
		array_for_each(runner, model->runners, model->nr_runners)
			if (finding->id == FINDING_REALTIME && !finding->is_ignored &&
			    runner->vm == finding->vm)
				runner->realtime &= runner->thread->kind != THREAD_VCPU;
		if (finding->id == FINDING_ISOLCPUS && !finding->is_ignored)
			plan_spread(plan, finding->vm);
	}
	model_share(model);
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		if (finding->victim)
			relieve(counsel, finding);
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		array_for_each(runner, model->runners, model->nr_runners)
			if (finding->id == FINDING_PIN_OVERLAP && is_about(finding, runner))
				plan_part(plan, runner);
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		array_for_each(runner, model->runners, finding->slowed ? model->nr_runners : 0)
			if (is_about(finding, runner) &&
			    cpus_contain(&finding->poor_cpus, model_cpus(model, runner)))
				plan_resettle(plan, runner);
	model_share(model);
}

static void explain_move(FILE *out, const struct model *model, const struct change *change)
{
	const struct runner *subject = change->subject;
	const cpu_set_t *from = &model->masks[change->from].cpus,
			*to = &model->masks[change->to].cpus;

	fputs(cpus_contain(to, from) ? "Let " : "Move ", out);
	if (subject->task)
		fprintf(out, "%s", subject->task->name);
	else if (plan_moves_together(subject, from, to))
		fprintf(out, "%s", vm_caption(subject->vm).text);
	else
		exam_name_thread(out, subject->vm, subject->thread, true);
	fprintf(out,
		cpus_contain(to, from) ? " use CPU%s %s, not only %s" : " to CPU%s %s, from %s",
		CPU_COUNT(to) == 1 ? "" : "s", cpus_format(to).text, cpus_format(from).text);
	fputs(change->leaves_node ? "; that leaves its NUMA node, which is full. " : ". ", out);
	if (change->is_slower)
		fputs("Only a slower core is free. ", out);
	if (change->shares_core)
		fputs("No whole core is free, so it will share one, and run slower than alone. ",
		      out);
}

static void explain(FILE *out, const struct model *model, const struct change *change)
{
	if (change->kind == CHANGE_MOVE)
		explain_move(out, model, change);
	else if (change->kind == CHANGE_DEMOTE)
		fprintf(out, "No weight holds back a real-time thread: make %s an ordinary one. ",
			change->subject->task->name);
	else if (change->kind == CHANGE_RENICE)
		fprintf(out, "Lower the priority of %s, from nice %d to %d. ",
			change->subject->task->name, change->from, change->to);
	else
		fprintf(out, "%s the weight of %s from %d to %d: the two compete at that level. ",
			change->kind == CHANGE_RAISE ? "Raise" : "Lower",
			model->groups[change->group].path, change->from, change->to);
}

static void advise_shrinking(FILE *out, const struct snapshot_vm *vm)
{
	static const char *const settings[NR_MANAGERS] = {
		[MANAGER_NONE] = "QEMU's -smp",
		[MANAGER_LIBVIRT] = "virsh setvcpus --config",
		[MANAGER_PROXMOX] = "qm set --vcpus",
		[MANAGER_KUBEVIRT] = "spec.template.spec.domain.cpu, or a smaller instance type",
	};
	const cpu_set_t cpus = vm_cpus(vm);

	fprintf(out, "Give it %d vCPUs with %s, and restart it. ", CPU_COUNT(&cpus),
		settings[vm->identity.manager]);
}

/* Returns whether a setting would help. */
static bool advise_terms(const struct counsel *counsel, const struct runner *victim, FILE *out)
{
	const struct model *model = counsel->plan.model;

	return terms_can_help(counsel->diagnosis, model->snapshot) &&
	       terms_advise(out, model, victim);
}

/* For waiting on CPUs that are not full: siblings on one CPU, or bursts that collide. */
static void advise_scheduler(const struct counsel *counsel, const struct finding *finding,
			     const struct runner *victim, FILE *out)
{
	const struct diagnosis *diagnosis = counsel->diagnosis;
	const struct snapshot *snapshot = counsel->plan.model->snapshot;
	const bool falls_back = finding->id == FINDING_STACKED &&
				!diagnosis->affinity_obstacles.nr &&
				strcmp(snapshot->sched_ext, SCHED_EXT_UNAVAILABLE) == 0;
	const bool could_start = !snapshot_is_active(snapshot) && !snapshot->has_daemon &&
				 (!diagnosis->obstacles.nr || falls_back);

	fputs("Its CPUs have room on average, so it waits while bursts of work collide. ", out);
	if (could_start)
		fputs("kvmsched keeps a VM's vCPUs apart, and runs short work promptly; 'kvmsched "
		      "trial' shows what that gains. ",
		      out);
	if (!advise_terms(counsel, victim, out) && !could_start)
		fputs("Only less load on those CPUs would shorten that. ", out);
}

static void advise_on_full_cpus(const struct counsel *counsel, const struct runner *victim,
				const struct pool *full, bool has_changes, FILE *out)
{
	const struct runner *rival = rival_in_plan(counsel->plan.model, victim, true).busiest;
	const int nr_cpus = CPU_COUNT(&full->cpus);

	fprintf(out, "CPU%s %s %s full: what runs there wants %.1f CPUs. ", nr_cpus == 1 ? "" : "s",
		cpus_format(&full->cpus).text, nr_cpus == 1 ? "is" : "are", full->demand);
	if (rival && rival->unseen && rival->group == victim->group) {
		fputs("No weight divides one cgroup: start that work in another, as with "
		      "systemd-run. ",
		      out);
		return;
	}
	fputs(has_changes ? "Some waiting will remain. More weight" : "Weights", out);
	fputs(" would only pass the waiting on, so take work away; 'kvmsched capacity' says "
	      "which. ",
	      out);
	if (strstr(vm_cgroup_path(victim->vm), "kubepods") &&
	    1 - runner_loss(victim) < 0.5 * nr_cpus / full->demand)
		fputs("This pod gets less than others since its CPU request is small; a larger one "
		      "takes a restart. ",
		      out);
	advise_terms(counsel, victim, out);
}

/* Prints the changes for a finding that no other has printed. Returns whether it has any. */
static bool advise_changes(struct counsel *counsel, const struct finding *finding,
			   struct draft *draft)
{
	const struct model *model = counsel->plan.model;
	bool has_changes = false;

	array_for_each(change, counsel->plan.changes, counsel->plan.nr_changes) {
		has_changes |= is_about(finding, change->victim);
		if (change->is_printed || !is_about(finding, change->victim))
			continue;
		change->is_printed = true;
		explain(draft->advice, model, change);
		remedy_change(draft->command, model, change);
		if (change->kind >= CHANGE_RAISE &&
		    terms_can_help(counsel->diagnosis, model->snapshot))
			terms_advise_floor(draft->advice, change);
	}
	return has_changes;
}

static bool has_pin_overlap(const struct diagnosis *diagnosis, const struct snapshot_vm *vm)
{
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		if (finding->vm == vm && finding->id == FINDING_PIN_OVERLAP)
			return true;
	return false;
}

static void advise(struct counsel *counsel, struct finding *finding, struct draft *draft)
{
	const struct model *model = counsel->plan.model;
	const struct runner *victim = model_find(model, finding->victim);
	const struct runner *before = victim ? &counsel->before[victim - model->runners] : NULL;
	const bool has_changes = advise_changes(counsel, finding, draft);
	const struct pool *full;

	if (!victim)
		return;
	finding->cause = before->bottleneck >= 0 ? before->bottleneck : before->mask;
	full = model_full_pool(model, &model->masks[finding->cause].cpus)
		       ?: model_full_pool(model, model_cpus(model, before));
	finding->is_cured = runner_loss(victim) <= TOLERABLE_LOSS &&
			    (has_changes || runner_loss(before) > TOLERABLE_LOSS);
	if (finding->is_cured && has_pin_overlap(counsel->diagnosis, finding->vm) &&
	    CPU_COUNT(model_cpus(model, before)) == 1)
		finding->cause = CAUSE_PINS;
	if (finding->id == FINDING_OVERSIZED && victim->mask == before->mask) {
		advise_shrinking(draft->advice, finding->vm);
	} else if (runner_loss(victim) > TOLERABLE_LOSS && victim->bottleneck > 0 &&
		   counsel->plan.is_cut_short) {
		fputs("This host needs more changes than one plan holds. Make these, and run "
		      "doctor again. ",
		      draft->advice);
	} else if (full && !finding->is_cured &&
		   (runner_loss(victim) > TOLERABLE_LOSS || finding->loss >= WAIT_THRESHOLD)) {
		finding->is_for_want_of_cpus = true;
		advise_on_full_cpus(counsel, victim, full, has_changes, draft->advice);
	} else if (finding->is_cured || has_changes) {
		fputs(ftell(draft->advice) ? "" : "Another finding's change ends this too. ",
		      draft->advice);
	} else if (finding->id == FINDING_ISOLCPUS) {
		fputs("Give each vCPU an isolated CPU of its own, or keep it to the others. ",
		      draft->advice);
	} else if (finding->id == FINDING_PIN_OVERLAP) {
		fputs(victim->mask == before->mask && exam_pinned_with(model, victim)
			      ? "No CPU of its cpuset is free. Pin neither, if both can be busy at "
				"once. "
			      : "Another finding's change ends this too. ",
		      draft->advice);
	} else if (full) {
		advise_on_full_cpus(counsel, victim, full, false, draft->advice);
	} else {
		advise_scheduler(counsel, finding, victim, draft->advice);
	}
}

/* The check's own advice stays for a vCPU that is slowed, after the plan's move if there is one. */
static int redraft(struct counsel *counsel, struct finding *finding)
{
	AUTO_FREE char *own = TAKE(finding->advice);
	struct draft draft;

	if (!draft_open(&draft, finding))
		return draft_close(&draft, finding);
	if (finding->victim) {
		advise(counsel, finding, &draft);
	} else {
		advise_changes(counsel, finding, &draft);
		fprintf(draft.advice, "%s ", own);
	}
	return draft_close(&draft, finding);
}

int advice_give(struct diagnosis *diagnosis, struct model *model)
{
	AUTO_FREE struct runner *before = calloc(model->nr_runners + 1, sizeof(*before));
	struct counsel counsel = { diagnosis, { .model = model }, before };
	int err;

	if (!before)
		return -ENOMEM;
	array_for_each(runner, model->runners, model->nr_runners)
		before[runner - model->runners] = *runner;
	make_plan(&counsel);
	err = counsel.plan.err;
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings) {
		if (!err && finding_counts(finding) && (finding->victim || finding->slowed))
			err = redraft(&counsel, finding);
	}
	free(counsel.plan.changes);
	return err;
}
