// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/diagnosis.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "doctor/advice.h"
#include "doctor/checks.h"
#include "doctor/loads.h"
#include "stats/demand.h"

#define NEEDS(figure) (1U << FIGURE_##figure)
#define VCPU_THREADS (1U << NR_FIGURES)

static const struct check {
	bool (*run)(struct exam *exam);
	unsigned int needs;
} checks[NR_FINDINGS] = {
	[FINDING_EMULATED] = { check_emulated, 0 },
	[FINDING_THROTTLED] = { check_throttled, NEEDS(HELD) },
	[FINDING_ISOLCPUS] = { check_isolcpus, VCPU_THREADS },
	[FINDING_PIN_OVERLAP] = { check_pin_overlap, VCPU_THREADS },
	[FINDING_OVERSIZED] = { check_oversized, 0 },
	[FINDING_RESERVE_SHORT] = { check_reserve_short, 0 },
	[FINDING_CONTENDED] = { check_contended, NEEDS(WAIT) | VCPU_THREADS },
	[FINDING_STACKED] = { check_stacked, NEEDS(STACKED) | NEEDS(WAIT) | VCPU_THREADS },
	[FINDING_IO_STARVED] = { check_io_starved, NEEDS(IO_WAIT) },
	[FINDING_SPINNING] = { check_spinning, NEEDS(SPINS) | NEEDS(WAIT) | VCPU_THREADS },
	[FINDING_REMOTE_MEMORY] = { check_remote_memory, NEEDS(REMOTE) | NEEDS(RUN) },
	[FINDING_ESCAPED_WORK] = { check_escaped_work, 0 },
	[FINDING_HALT_POLLING] = { check_halt_polling, NEEDS(POLL) | NEEDS(RUN) },
	[FINDING_PAUSE_EXITS] = { check_pause_exits, NEEDS(SPINS) | NEEDS(WAIT) | VCPU_THREADS },
	[FINDING_REALTIME] = { check_realtime, VCPU_THREADS },
	[FINDING_MEMORY_STALL] = { check_memory_stall, 0 },
	[FINDING_INTERRUPTS] = { check_interrupts, NEEDS(RUN) | VCPU_THREADS },
	[FINDING_HOST_STEAL] = { check_host_steal, NEEDS(RUN) | VCPU_THREADS },
	[FINDING_LOW_CLOCK] = { check_low_clock, NEEDS(RUN) | VCPU_THREADS },
	[FINDING_SHARED_CORE] = { check_shared_core, NEEDS(RUN) | VCPU_THREADS },
	[FINDING_SLOW_CORE] = { check_slow_core, NEEDS(RUN) | VCPU_THREADS },
	[FINDING_SATURATED] = { check_saturated, NEEDS(RUN) | VCPU_THREADS },
};

/* A spare VM is meant to wait, so these are not looked for in one. */
#define FINDINGS_OF_WAITING                                                               \
	(1U << FINDING_CONTENDED | 1U << FINDING_STACKED | 1U << FINDING_IO_STARVED |     \
	 1U << FINDING_SPINNING | 1U << FINDING_PIN_OVERLAP | 1U << FINDING_SHARED_CORE | \
	 1U << FINDING_SATURATED)

static int omit(struct diagnosis *diagnosis, enum finding_id id, const char *why_not)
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
	free(finding->culprit_text);
	free(finding->advice);
	free(finding->command);
}

/* Whoever gives one VM the least weight wants it to wait for the others, though not for the host.
 */
static void excuse_if_it_gives_way(struct exam *exam)
{
	struct finding *finding = &exam->finding;

	if (!(FINDINGS_OF_WAITING & 1U << finding->id) || !finding->victim ||
	    !demand_meek_cgroup(exam->snapshot, exam->vm) ||
	    finding->culprit.pid == exam->vm->pid ||
	    strcmp(finding->culprit.kind, "process") == 0 ||
	    strcmp(finding->culprit.kind, "cgroup") == 0)
		return;
	finding->is_meant = true;
	finding->culprit = culprit_setting("its own weight");
	fputs("It has the least weight, so it gets only what the other VMs leave. Under kvmsched, "
	      "'class = spare' does that too. ",
	      exam->draft.advice);
}

static int run_check(struct diagnosis *diagnosis, struct exam *exam, enum finding_id id,
		     bool is_ignored)
{
	const struct check *check = &checks[id];
	struct finding *finding = &exam->finding;
	size_t evidence_size;
	bool found = false;
	int err;

	if (vm_is_spare(exam->vm) && FINDINGS_OF_WAITING & 1U << id)
		return 0;
	for (int figure = 0; figure < NR_FIGURES; figure++)
		if (check->needs & 1U << figure && exam->vm->figures[figure].why_not)
			return omit(diagnosis, id, exam->vm->figures[figure].why_not);
	/* The check still runs on the threads that are known. */
	exam->why_not = check->needs & VCPU_THREADS && exam->vm->nr_unknown_vcpus
				? "some vCPU threads are unknown"
				: NULL;

	*finding =
		(struct finding){ .id = id, .vm = exam->vm, .is_ignored = is_ignored, .cause = -1 };
	exam->evidence = open_memstream(&finding->evidence, &evidence_size);
	if (draft_open(&exam->draft, finding) && exam->evidence)
		found = check->run(exam);
	if (found)
		excuse_if_it_gives_way(exam);
	err = draft_close(&exam->draft, finding);
	if (!exam->evidence || fclose(exam->evidence))
		err = -ENOMEM;

	if (exam->why_not)
		err = err ?: omit(diagnosis, id, exam->why_not);
	else
		diagnosis->checked |= 1U << id;
	if (vm_is_spare(exam->vm) && finding->victim)
		finding->loss = 0;
	if (!finding->is_meant)
		finding->severity = greater(finding->severity, severity_of(finding->loss));
	exam->is_slowed |= found && (finding->loss >= WARNING_LOSS || finding->severity);
	if (found && !err)
		err = ARRAY_APPEND(diagnosis->findings, diagnosis->nr_findings, *finding);
	if (!found || err)
		finding_free(finding);
	return err;
}

static int worst_first(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	if (finding_counts(a) != finding_counts(b))
		return finding_counts(a) ? -1 : 1;
	if (a->severity != b->severity || a->loss != b->loss)
		return COMPARE(b->severity, a->severity) ?: COMPARE(b->loss, a->loss);
	return COMPARE(a->vm->pid, b->vm->pid) ?: COMPARE(a->id, b->id);
}

static cpu_set_t find_free_cpus(struct model *model)
{
	struct loads loads;

	model_share(model);
	loads_measure(model, NULL, &loads);
	return loads_free_cpus(model, &loads);
}

int diagnosis_make(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
	AUTO(model_free) struct model model = { 0 };
	struct exam exam = { .snapshot = snapshot, .model = &model };
	int err = model_build(&model, snapshot);

	if (err)
		return err;
	exam.free_cpus = find_free_cpus(&model);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		unsigned int ignored = 0;

		if (diagnosis->selects && !diagnosis->selects(diagnosis->context, vm, &ignored))
			continue;
		diagnosis->nr_vms++;
		diagnosis->nr_unmeasured += !!vm->figures[FIGURE_WAIT].why_not;
		exam.vm = vm;
		exam.is_slowed = false;
		for (int id = 0; !err && id < NR_FINDINGS; id++)
			err = run_check(diagnosis, &exam, id, ignored & 1U << id);
	}
	lapses_find(&diagnosis->lapses, snapshot, &diagnosis->file);
	array_sort(diagnosis->findings, diagnosis->nr_findings, sizeof(*diagnosis->findings),
		   worst_first);
	if (!err && !diagnosis->skips_advice)
		err = advice_give(diagnosis, &model);
	/* The threads and ids of the past may be others' by now. */
	array_for_each(finding, diagnosis->findings, err ? 0 : diagnosis->nr_findings)
		if (finding->is_ignored || snapshot->recorded_at)
			finding->command[0] = '\0';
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
