// SPDX-License-Identifier: GPL-2.0-only
/* A VM that stands still while the host finds memory for it. Pages that lie in swap cost nothing.
 */
#include "doctor/checks.h"

#define STALL_THRESHOLD 0.05
/* A second. A spinning disk can serve little more, and a healthy VM takes next to none. */
#define FAULTS_THRESHOLD 100

static void blame_memory(struct exam *exam)
{
	const struct paging *paging = &exam->vm->paging;

	if (!paging->limit_bytes) {
		exam->finding.culprit = culprit_setting("the host's memory");
		fputs("The host is short of memory, or has been, and the VM's pages come back from "
		      "swap or a file. Move a VM away, or give the VMs less memory in all. ",
		      exam->draft.advice);
		return;
	}
	fprintf(exam->evidence, "; %s has reached its %s of %.0f MiB", paging->limit_cgroup,
		paging->limit_file, (double)paging->limit_bytes / (1 << 20));
	exam->finding.culprit = (struct culprit){ .kind = "cgroup", .name = paging->limit_cgroup };
	fprintf(exam->draft.advice,
		"Raise %s of that cgroup above the memory of the guests in it and of their "
		"monitors, or give the guest less memory. ",
		paging->limit_file);
}

bool check_memory_stall(struct exam *exam)
{
	const struct figure stall = exam->vm->figures[FIGURE_MEMORY_STALL];
	const struct paging *paging = &exam->vm->paging;
	const bool stalls = stall.value >= STALL_THRESHOLD,
		   faults = paging->faults >= FAULTS_THRESHOLD;

	if (!stalls && !faults) {
		/* Without the pressure, the faults show swapping, but not a limit's reclaim. */
		exam->why_not = stall.why_not;
		if (!paging->has_faults && exam->snapshot->swap_ins_per_s >= FAULTS_THRESHOLD)
			exam->why_not = "the host swaps, and only a memory cgroup of the VM's own "
					"would show for whom";
		return false;
	}
	exam->finding.loss = stall.value;
	exam->finding.severity = SEVERITY_WARNING;
	fputs("it ", exam->evidence);
	if (stalls)
		fprintf(exam->evidence, "stalled on memory for at least %.0f%% of the time%s",
			100 * stall.value, faults ? ", and " : "");
	if (faults)
		fprintf(exam->evidence, "waited %.0f times a second for a page from swap or a file",
			paging->faults);
	blame_memory(exam);
	return true;
}
