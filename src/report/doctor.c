// SPDX-License-Identifier: GPL-2.0-only
#include "report/doctor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "base/when.h"
#include "stats/names.h"

/* Of a cause's VMs, so many get their evidence and advice printed. */
#define MAX_SHOWN 3
#define WIDTH 80
#define INDENT 12

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

/* Breaks the text at spaces, unless it is a command that must survive being pasted. */
static PRINTF_LIKE(4) void print_item(FILE *out, const char *label, bool wrap, const char *format,
				      ...)
{
	AUTO_FREE char *text = NULL, *escaped = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	escaped = text ? text_escaped(text) : NULL;

	for (const char *rest = escaped ?: "out of memory"; *rest; label = "") {
		const char *end = rest + strlen(rest);

		if (wrap && end - rest > WIDTH - INDENT)
			end = memrchr(rest, ' ', WIDTH - INDENT + 1) ?: strchrnul(rest, ' ');
		fprintf(out, "%-*s%.*s\n", INDENT, label, (int)(end - rest), rest);
		rest = end + (*end == ' ');
	}
}

static bool share_cause(const struct finding *a, const struct finding *b)
{
	if (a->is_ignored || b->is_ignored || a->cause != b->cause || a->is_meant != b->is_meant)
		return false;
	return a->cause >= 0 ||
	       (a->id == b->id && (a->is_meant || strcmp(a->culprit.name, b->culprit.name) == 0));
}

#define for_each_of_cause(finding, first, diagnosis)                                               \
	array_for_each(finding, first, (diagnosis)->findings + (diagnosis)->nr_findings - (first)) \
		if (share_cause(first, finding))

static bool is_first_of_its_vm(const struct finding *first, const struct finding *finding)
{
	for (const struct finding *earlier = first; earlier < finding; earlier++)
		if (earlier->vm == finding->vm && share_cause(first, earlier))
			return false;
	return true;
}

static void print_heading(FILE *out, const struct diagnosis *diagnosis, const struct finding *first)
{
	char ids[24 * NR_FINDINGS], *end = ids;
	unsigned int seen = 0;
	size_t nr_vms = 0;

	for_each_of_cause(finding, first, diagnosis) {
		if (!(seen & 1U << finding->id))
			end = stpcpy(stpcpy(end, seen ? ", " : ""), finding_names[finding->id]);
		seen |= 1U << finding->id;
		nr_vms += is_first_of_its_vm(first, finding);
	}
	fputc('\n', out);
	if (nr_vms > 1)
		print_item(out, severity_names[first->severity], true, "%s: %zu VMs", ids, nr_vms);
	else
		print_item(out, severity_names[first->severity], false, "%s: %s (pid %d)", ids,
			   first->vm->identity.name, first->vm->pid);
}

static void print_culprit(FILE *out, const struct culprit *culprit)
{
	if (culprit->cgroup)
		print_item(out, "  culprit", true,
			   "cgroup %s, with a quota of %" PRIu64 " us in %" PRIu64 " us",
			   culprit->name, culprit->cgroup->quota_us, culprit->cgroup->period_us);
	else if (culprit->pid)
		print_item(out, "  culprit", true, "%s %s (pid %d)", culprit->kind, culprit->name,
			   culprit->pid);
	else
		print_item(out, "  culprit", true, "%s", culprit->name);
}

/* Once for the cause, and besides only where a change needs its own. */
static void print_advice(FILE *out, const struct diagnosis *diagnosis, const struct finding *first)
{
	const struct finding *lead = first;
	size_t nr_changes = 0;

	for_each_of_cause(finding, first, diagnosis)
		if (lead->is_cured && (*finding->command || !finding->is_cured) && !*lead->command)
			lead = finding;
	print_item(out, "  advice", true, "%s", lead->advice);
	for_each_of_cause(finding, first, diagnosis) {
		const struct finding *earlier = first;

		while (earlier < finding && strcmp(earlier->command, finding->command) != 0)
			earlier++;
		if (!*finding->command || earlier < finding)
			continue;
		if (nr_changes++ < MAX_SHOWN && finding != lead &&
		    strcmp(finding->advice, lead->advice) != 0)
			print_item(out, "  advice", true, "%s", finding->advice);
		print_item(out, finding->is_meant ? "  to lift" : "  change", false, "%s",
			   finding->command);
	}
}

static void print_cause(FILE *out, const struct diagnosis *diagnosis, const struct finding *first)
{
	size_t nr_vms = 0;

	print_heading(out, diagnosis, first);
	for_each_of_cause(finding, first, diagnosis)
		if (is_first_of_its_vm(first, finding) && nr_vms++ < MAX_SHOWN)
			print_item(out, finding == first ? "  evidence" : "", true, "%s: %s",
				   finding->vm->identity.name, finding->evidence);
	if (nr_vms > MAX_SHOWN)
		print_item(out, "", true, "and %zu more; --json lists all", nr_vms - MAX_SHOWN);
	/* Among VMs that are short of CPUs, each would blame another. */
	if (nr_vms == 1 || !(first->is_meant || (first->is_for_want_of_cpus && first->culprit.pid)))
		print_culprit(out, &first->culprit);
	print_advice(out, diagnosis, first);
}

static void print_lapse(FILE *out, const struct lapse *lapse)
{
	fputc('\n', out);
	print_item(out, severity_names[SEVERITY_WARNING], true, "%s: settings are not in force",
		   lapse_names[lapse->id]);
	print_item(out, "  evidence", true, "%s", lapse->evidence);
	print_item(out, "  advice", true, "%s", lapse->advice);
}

struct prospect report_prospect(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
				bool of_scx)
{
	const struct obstacles *obstacles =
		of_scx ? &diagnosis->obstacles : &diagnosis->affinity_obstacles;
	struct prospect prospect = { of_scx ? "scx" : "affinity", NULL, obstacles,
				     of_scx ? diagnosis->risk : NULL };

	if (of_scx ? snapshot_runs_scx(snapshot) : snapshot->sched.affinity.on)
		prospect.why_usable = "kvmsched is scheduling this host with it";
	else if (snapshot_runs_scx(snapshot))
		prospect.why_usable = "it is not needed, since scx is in use";
	else if (obstacles->nr)
		prospect.risk = NULL;
	else
		prospect.why_usable =
			of_scx ? "the kernel has sched_ext and BTF, and nothing is in the way"
			       : "it needs no sched_ext, but can only keep busy threads apart";
	return prospect;
}

static void print_prospect(FILE *out, struct prospect prospect, bool is_in_use)
{
	if (is_in_use)
		print_item(out, "backend", true, "%s is in use", prospect.backend);
	else
		print_item(out, "backend", true, "%s %s be used: %s", prospect.backend,
			   prospect.why_usable ? "can" : "cannot", prospect.why_usable ?: "");
	for (size_t i = 0; !prospect.why_usable && i < prospect.obstacles->nr; i++)
		print_item(out, "", true, "%s", prospect.obstacles->texts[i]);
	if (prospect.risk)
		print_item(out, "risk", true, "%s", prospect.risk);
}

struct summary report_summary(const struct snapshot *snapshot, const struct diagnosis *diagnosis)
{
	size_t nr_waiting = 0, nr_faults = 0, nr_unknown = 0, nr_excused = 0, nr_held = 0;
	bool is_full = false, is_cured = true;
	struct summary summary;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		bool waits = false;

		array_for_each(finding, diagnosis->findings, diagnosis->nr_findings) {
			if (finding->vm != vm || !finding_counts(finding))
				continue;
			nr_faults++;
			nr_held += finding->id == FINDING_THROTTLED;
			if (!finding->victim || finding->severity == SEVERITY_NOTICE)
				continue;
			waits = true;
			is_full |= finding->is_for_want_of_cpus;
			is_cured &= finding->is_cured;
		}
		nr_waiting += waits;
	}
	array_for_each(omission, diagnosis->omissions, diagnosis->nr_omissions)
		nr_unknown += omission->id == FINDING_CONTENDED ? omission->nr_vms : 0;
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		nr_excused += !finding_counts(finding);
	if (nr_waiting)
		snprintf(summary.text, sizeof(summary.text), "%zu of %zu VM%s wait%s for CPUs%s.",
			 nr_waiting, diagnosis->nr_vms, plural(diagnosis->nr_vms),
			 nr_waiting == 1 ? "s" : "",
			 is_full    ? ", and there are too few"
			 : is_cured ? ", and the plan below ends that"
				    : "");
	else if (nr_held)
		snprintf(summary.text, sizeof(summary.text),
			 "%zu of %zu VM%s %s held back by a quota.", nr_held, diagnosis->nr_vms,
			 plural(diagnosis->nr_vms), nr_held == 1 ? "is" : "are");
	else if (nr_unknown)
		snprintf(summary.text, sizeof(summary.text),
			 "For %zu of %zu VM%s, the waiting cannot be measured.", nr_unknown,
			 diagnosis->nr_vms, plural(diagnosis->nr_vms));
	else if (!snapshot->nr_vms)
		strcpy(summary.text,
		       snapshot->nr_denied
			       ? "No VM was found, but not all processes could be examined."
			       : "No VM is running.");
	else
		snprintf(summary.text, sizeof(summary.text), "No %sVM waits for a CPU, %s.",
			 diagnosis->nr_vms < snapshot->nr_vms ? "selected " : "",
			 nr_faults || diagnosis->lapses.nr ? "but not all is well"
			 : nr_excused			   ? "apart from what is meant or ignored"
							   : "and nothing else is wrong");
	if (diagnosis->lapses.nr) {
		const size_t length = strlen(summary.text);

		text_copy(summary.text + length, sizeof(summary.text) - length,
			  " Some settings are not in force.");
	}
	return summary;
}

static bool is_first_of_its_cause(const struct diagnosis *diagnosis, const struct finding *finding)
{
	for (const struct finding *earlier = diagnosis->findings; earlier < finding; earlier++)
		if (share_cause(earlier, finding))
			return false;
	return !finding->is_ignored;
}

void report_doctor_text(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
			FILE *out)
{
	const struct prospect scx = report_prospect(snapshot, diagnosis, true);
	size_t nr_ignored = 0;

	fprintf(out, "%s\n", report_summary(snapshot, diagnosis).text);
	array_for_each(lapse, diagnosis->lapses.items, diagnosis->lapses.nr)
		print_lapse(out, lapse);
	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings) {
		nr_ignored += finding->is_ignored;
		if (is_first_of_its_cause(diagnosis, finding))
			print_cause(out, diagnosis, finding);
	}

	fputc('\n', out);
	print_item(out, "watched", true, "%zu VM%s for %.1f s%s%s", diagnosis->nr_vms,
		   plural(diagnosis->nr_vms), snapshot->seconds,
		   snapshot->recorded_at ? ", until " : "",
		   snapshot->recorded_at ? when_format(snapshot->recorded_at).text : "");
	if (nr_ignored)
		print_item(out, "ignored", true, "%zu finding%s, as the configuration asks",
			   nr_ignored, plural(nr_ignored));
	if (snapshot->nr_denied)
		print_item(out, "unavailable", true,
			   "any VMs among %zu processes: no permission to examine them",
			   snapshot->nr_denied);
	array_for_each(omission, diagnosis->omissions, diagnosis->nr_omissions)
		print_item(out, "unavailable", true, "%s, for %zu VM%s: %s",
			   finding_names[omission->id], omission->nr_vms, plural(omission->nr_vms),
			   omission->why_not);
	if (snapshot->recorded_at)
		return;
	print_prospect(out, scx, snapshot_runs_scx(snapshot));
	if (!scx.why_usable || snapshot->sched.affinity.on)
		print_prospect(out, report_prospect(snapshot, diagnosis, false),
			       snapshot->sched.affinity.on);
}
