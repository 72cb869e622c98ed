// SPDX-License-Identifier: GPL-2.0-only
/* The line with which doctor begins. It claims no more than the checks could show. */
#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "report/doctor.h"

/* Of VMs, but for the last two. */
struct tally {
	size_t waiting, held, slowed, saturated, unknown;
	bool is_full, is_cured;
	size_t faults, excused;
};

static PRINTF_LIKE(2) void add(struct summary *summary, const char *format, ...)
{
	const size_t length = strlen(summary->text);
	va_list args;

	va_start(args, format);
	vsnprintf(summary->text + length, sizeof(summary->text) - length, format, args);
	va_end(args);
}

static void count_vm(struct tally *tally, const struct diagnosis *diagnosis,
		     const struct snapshot_vm *vm)
{
	bool waits = false, is_slowed = false;

	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings) {
		if (finding->vm != vm)
			continue;
		if (finding->id == FINDING_SATURATED)
			tally->saturated += !finding->is_ignored;
		else
			tally->excused += !finding_counts(finding);
		if (!finding_counts(finding))
			continue;
		tally->faults++;
		tally->held += finding->id == FINDING_THROTTLED;
		is_slowed |= finding->slowed || finding->id == FINDING_MEMORY_STALL;
		if (!finding->victim || finding->severity == SEVERITY_NOTICE)
			continue;
		waits = true;
		tally->is_full |= finding->is_for_want_of_cpus;
		tally->is_cured &= finding->is_cured;
	}
	tally->waiting += waits;
	tally->slowed += is_slowed;
}

/* Begins a sentence on some of the VMs, up to its verb. */
static void add_subject(struct summary *summary, const struct snapshot *snapshot, size_t nr,
			size_t of, const char *singular, const char *plural)
{
	add(summary, "%s", summary->text[0] ? " " : "");
	if (of == 1)
		add(summary, "The %sVM ", snapshot->nr_vms > 1 ? "selected " : "");
	else
		add(summary, "%zu of %zu VMs ", nr, of);
	add(summary, "%s", nr == 1 ? singular : plural);
}

static const char *outlook(const struct snapshot *snapshot, const struct tally *tally)
{
	if (tally->is_full)
		return ", and there are too few";
	if (!tally->is_cured)
		return "";
	return snapshot->recorded_at ? ", and the advice below would have ended that"
				     : ", and the plan below ends that";
}

static const char *remainder_of(const struct diagnosis *diagnosis, const struct tally *tally)
{
	if (tally->faults || diagnosis->lapses.nr)
		return "but not all is well";
	return tally->excused ? "apart from what is meant or ignored"
			      : "and the other checks found no fault";
}

struct summary report_summary(const struct snapshot *snapshot, const struct diagnosis *diagnosis)
{
	const size_t of = diagnosis->nr_vms;
	struct tally tally = { .is_cured = true };
	struct summary summary = { "" };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		count_vm(&tally, diagnosis, vm);
	array_for_each(omission, diagnosis->omissions, diagnosis->nr_omissions)
		tally.unknown += omission->id == FINDING_CONTENDED ? omission->nr_vms : 0;

	if (tally.waiting) {
		add_subject(&summary, snapshot, tally.waiting, of, "waits", "wait");
		add(&summary, " for CPUs%s.", outlook(snapshot, &tally));
	} else if (tally.held) {
		add_subject(&summary, snapshot, tally.held, of, "is", "are");
		add(&summary, " held back by a quota.");
	} else if (diagnosis->nr_episodes) {
		add(&summary, "This snapshot misses %zu episode%s of lost CPU time, listed below.",
		    diagnosis->nr_episodes, diagnosis->nr_episodes == 1 ? "" : "s");
	}
	if (tally.slowed) {
		add_subject(&summary, snapshot, tally.slowed, of, "is", "are");
		add(&summary, " slowed by something other than a wait for a CPU.");
	}
	if (tally.unknown) {
		add_subject(&summary, snapshot, tally.unknown, of, "has", "have");
		add(&summary, " vCPUs whose waiting cannot be measured.");
	}
	if (!snapshot->nr_vms)
		add(&summary, "%s%s", summary.text[0] ? " " : "",
		    snapshot->nr_denied
			    ? "No VM was found, but not all processes could be examined."
			    : "No VM is running.");
	else if (!summary.text[0])
		add(&summary, "No %sVM waits for a CPU, %s.",
		    of < snapshot->nr_vms ? "selected " : "", remainder_of(diagnosis, &tally));
	if (tally.saturated)
		add_subject(&summary, snapshot, tally.saturated, of, "uses all its vCPUs.",
			    "use all their vCPUs.");
	if (diagnosis->lapses.nr)
		add(&summary, " Some settings are not in force.");
	return summary;
}
