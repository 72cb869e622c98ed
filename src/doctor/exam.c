// SPDX-License-Identifier: GPL-2.0-only
/* What several checks ask about a VM. */
#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "doctor/checks.h"
#include "stats/names.h"

bool draft_open(struct draft *draft, struct finding *finding)
{
	free(TAKE(finding->advice));
	free(TAKE(finding->command));
	draft->advice = open_memstream(&finding->advice, &draft->sizes[0]);
	draft->command = open_memstream(&finding->command, &draft->sizes[1]);
	return draft->advice && draft->command;
}

/* Each sentence of advice is written with a blank after it. */
int draft_close(struct draft *draft, struct finding *finding)
{
	const bool has_advice = draft->advice && !fclose(draft->advice);
	const bool has_command = draft->command && !fclose(draft->command);

	if (has_advice && *finding->advice)
		finding->advice[strlen(finding->advice) - 1] = '\0';
	return has_advice && has_command ? 0 : -ENOMEM;
}

int exam_pin_of(const struct exam *exam, const struct snapshot_thread *thread)
{
	int cpu = 0;

	if (CPU_COUNT(&thread->cpus) != 1 || CPU_COUNT(&exam->snapshot->online) <= 1)
		return -1;
	while (!CPU_ISSET(cpu, &thread->cpus))
		cpu++;
	return cpu;
}

const struct runner *exam_pinned_with(const struct model *model, const struct runner *vcpu)
{
	array_for_each(other, model->runners, model->nr_runners)
		if (other != vcpu && other->vm && other->mask == vcpu->mask &&
		    runner_is_active(other) && !runner_yields_to(other, vcpu))
			return other;
	return NULL;
}

const struct snapshot_thread *exam_worst_vcpu(const struct exam *exam, enum figure_id id)
{
	const struct snapshot_thread *worst = NULL;

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads)
		if (thread->kind == THREAD_VCPU &&
		    (!worst || thread->figures[id].value > worst->figures[id].value))
			worst = thread;
	return worst;
}

double exam_worst_wait(const struct exam *exam)
{
	const struct snapshot_thread *worst = exam_worst_vcpu(exam, FIGURE_WAIT);

	return worst ? worst->figures[FIGURE_WAIT].value : 0;
}

/* A VM whose vCPUs are all pinned has a problem with its pins instead, unless the host is too
 * small. */
bool exam_is_oversized(const struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const size_t nr_online = CPU_COUNT(&exam->snapshot->online);
	cpu_set_t cpus = vm_cpus(vm);
	bool all_pinned = true;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!vm_thread_is_helper(vm, thread))
			all_pinned &= exam_pin_of(exam, thread) >= 0;
	if (!CPU_COUNT(&cpus) || vm->nr_vcpus <= (size_t)CPU_COUNT(&cpus))
		return false;
	return !all_pinned || vm->nr_vcpus > nr_online;
}

void exam_name_thread(FILE *out, const struct snapshot_vm *vm, const struct snapshot_thread *thread,
		      bool with_vm)
{
	if (thread->kind == THREAD_VCPU)
		fprintf(out, "vCPU %u", vm->vcpus[thread->vcpu].index);
	else
		fprintf(out, "%s thread %d (%s)", thread_kind_names[thread->kind], thread->tid,
			thread->name);
	if (with_vm)
		fprintf(out, " of %s", vm_caption(vm).text);
}

struct rival exam_rival_of(const struct exam *exam, const struct snapshot_thread *victim)
{
	const struct runner *runner = model_find(exam->model, victim);

	return runner ? rival_to_blame(exam->model, runner) : (struct rival){ 0 };
}

struct culprit exam_name_rival(const struct exam *exam, const struct runner *rival)
{
	const struct snapshot_task *task = rival->task;

	if (rival->vm) {
		fputs(rival->vm == exam->vm ? "its own vCPUs" : vm_caption(rival->vm).text,
		      exam->evidence);
		return culprit_vm(rival->vm);
	}
	if (rival->unseen) {
		fprintf(exam->evidence, "brief processes of %s", rival->unseen->path);
		return (struct culprit){ .kind = "cgroup", .name = rival->unseen->path };
	}
	if (task->tid != task->pid)
		fprintf(exam->evidence, "thread %d (%s) of ", task->tid, task->name);
	fputs(task->process, exam->evidence);
	return (struct culprit){ .kind = "process", .name = task->process, .pid = task->pid };
}

void exam_blame_rival(struct exam *exam, const struct snapshot_thread *victim)
{
	const struct rival rival = exam_rival_of(exam, victim);

	exam->finding.victim = victim;
	fputs("; ", exam->evidence);
	if (!rival.busiest) {
		fputs("no one neighbour stands out", exam->evidence);
		exam->finding.culprit = culprit_setting("the load on its CPUs");
		return;
	}
	exam->finding.culprit = exam_name_rival(exam, rival.busiest);
	if (rival.with_its_cgroup)
		fprintf(exam->evidence, " and others in %s", rival.busiest->task->cgroup);
	fprintf(exam->evidence, " used %.0f%% of a CPU ", 100 * rival.run);
	if (rival.wider)
		fprintf(exam->evidence, "on CPUs %s, which pushed other work ",
			cpus_format(rival.wider).text);
	fputs("there", exam->evidence);
	if (rival.busiest->realtime)
		fputs(", at real-time priority", exam->evidence);
	else if (rival.busiest->nice < 0)
		fprintf(exam->evidence, ", at nice %d", rival.busiest->nice);
}

void exam_blame_setting(struct exam *exam, const char *format, ...)
{
	struct finding *finding = &exam->finding;
	va_list args;

	va_start(args, format);
	if (vasprintf(&finding->culprit_text, format, args) < 0)
		finding->culprit_text = NULL;
	va_end(args);
	finding->culprit = culprit_setting(finding->culprit_text ?: "out of memory");
}
