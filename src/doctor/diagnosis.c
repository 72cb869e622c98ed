// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/diagnosis.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "doctor/checks.h"

#define CRITICAL_LOSS 0.30
#define WARNING_LOSS 0.05
#define NO_FIGURE NR_FIGURES
#define VCPU_THREADS (NR_FIGURES + 1)

const char *const severity_names[NR_SEVERITIES] = {
	[SEVERITY_NOTICE] = "notice",
	[SEVERITY_WARNING] = "warning",
	[SEVERITY_CRITICAL] = "critical",
};

/* Of findings that cost a VM the same, causes come before their effects. */
static const struct check {
	const char *id;
	bool (*run)(struct exam *exam);
	unsigned int needs; /* a figure, or one of the above */
} checks[] = {
	{ "throttled", check_throttled, FIGURE_HELD },
	{ "isolcpus", check_isolcpus, VCPU_THREADS },
	{ "pin-overlap", check_pin_overlap, VCPU_THREADS },
	{ "oversized-vm", check_oversized, NO_FIGURE },
	{ "contended", check_contended, FIGURE_WAIT },
	{ "stacked-vcpus", check_stacked, FIGURE_STACKED },
	{ "io-starved", check_io_starved, FIGURE_IO_WAIT },
	{ "spinning", check_spinning, FIGURE_SPINS },
	{ "halt-polling", check_halt_polling, FIGURE_POLL },
	{ "needless-pause-exits", check_pause_exits, FIGURE_SPINS },
	{ "realtime-vcpu", check_realtime, VCPU_THREADS },
};

enum severity severity_of(double loss)
{
	if (loss >= CRITICAL_LOSS)
		return SEVERITY_CRITICAL;
	return loss >= WARNING_LOSS ? SEVERITY_WARNING : SEVERITY_NOTICE;
}

static void map_cpus(struct exam *exam)
{
	const struct snapshot *snapshot = exam->snapshot;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		array_for_each(thread, vm->threads, vm->nr_threads) {
			int pin = exam_pin_of(exam, thread);

			if (thread->look.cpu < CPU_SETSIZE)
				exam->load[thread->look.cpu] += thread->figures[FIGURE_RUN].value;
			if (thread->kind == THREAD_VCPU && pin >= 0)
				exam->nr_pinned[pin]++;
		}
	}
	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		if (process->cpu < CPU_SETSIZE && !snapshot_find_vm(snapshot, process->pid))
			exam->load[process->cpu] += process->run;
}

static int omit(struct diagnosis *diagnosis, const char *id, const char *why_not)
{
	const struct omission first = { id, why_not, 1 };

	array_for_each(omission, diagnosis->omissions, diagnosis->nr_omissions) {
		if (omission->id == id && strcmp(omission->why_not, why_not) == 0) {
			omission->nr_vms++;
			return 0;
		}
	}
	return ARRAY_APPEND(diagnosis->omissions, diagnosis->nr_omissions, first);
}

static void finding_free(struct finding *finding)
{
	free(finding->evidence);
	free(finding->command);
}

/* Keeps the findings in order, and equal ones in the order in which they came. */
static int insert(struct diagnosis *diagnosis, struct finding finding)
{
	size_t place = diagnosis->nr_findings;

	if (ARRAY_APPEND(diagnosis->findings, diagnosis->nr_findings, finding))
		return -ENOMEM;
	for (; place && diagnosis->findings[place - 1].loss < finding.loss; place--)
		diagnosis->findings[place] = diagnosis->findings[place - 1];
	diagnosis->findings[place] = finding;
	return 0;
}

static int run_check(struct diagnosis *diagnosis, struct exam *exam, const struct check *check)
{
	struct finding *finding = &exam->finding;
	size_t evidence_size, command_size;
	bool found = false;
	int err = 0;

	/* The check still runs on the threads that are known. */
	if (check->needs == VCPU_THREADS && exam->vm->nr_unknown_vcpus)
		err = omit(diagnosis, check->id, "some vCPU threads are unknown");
	if (check->needs < NR_FIGURES && exam->vm->figures[check->needs].why_not)
		return omit(diagnosis, check->id, exam->vm->figures[check->needs].why_not);

	*finding = (struct finding){ .id = check->id, .vm = exam->vm };
	exam->evidence = open_memstream(&finding->evidence, &evidence_size);
	exam->command = open_memstream(&finding->command, &command_size);
	if (exam->evidence && exam->command)
		found = check->run(exam);
	if (!exam->evidence || fclose(exam->evidence))
		err = -ENOMEM;
	if (!exam->command || fclose(exam->command))
		err = -ENOMEM;

	finding->severity = severity_of(finding->loss);
	if (found && !err)
		err = insert(diagnosis, *finding);
	if (!found || err)
		finding_free(finding);
	return err;
}

int diagnosis_make(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
	cpu_set_t suggested;
	struct exam exam = {
		.suggested = &suggested,
		.snapshot = snapshot,
		.could_schedule = !snapshot_is_active(snapshot) && !diagnosis->obstacles.nr,
	};
	int err = 0;

	exam.could_scatter = exam.could_schedule ||
			     (!snapshot_is_active(snapshot) && !diagnosis->affinity_obstacles.nr &&
			      strcmp(snapshot->sched_ext, SCHED_EXT_UNAVAILABLE) == 0);
	map_cpus(&exam);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		CPU_ZERO(&suggested);
		exam.vm = vm;
		for (size_t i = 0; !err && i < ARRAY_SIZE(checks); i++)
			err = run_check(diagnosis, &exam, &checks[i]);
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			exam.nr_pinned[cpu] += CPU_ISSET(cpu, &suggested);
	}
	return err;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		finding_free(finding);
	free(diagnosis->findings);
	free(diagnosis->omissions);
	*diagnosis = (struct diagnosis){ 0 };
}
