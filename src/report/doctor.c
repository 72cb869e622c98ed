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
	return a->cause >= 0 || (a->id == b->id && (a->is_meant || a->id == FINDING_SHARED_CORE ||
						    strcmp(a->culprit.name, b->culprit.name) == 0));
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
			   vm_caption(first->vm).text, first->vm->pid);
}

static bool share_culprit(const struct finding *a, const struct finding *b)
{
	return a->culprit.pid == b->culprit.pid && strcmp(a->culprit.name, b->culprit.name) == 0;
}

static void name_culprit(FILE *out, const struct culprit *culprit)
{
	if (culprit->cgroup)
		fprintf(out, "cgroup %s, with a quota of %" PRIu64 " us in %" PRIu64 " us",
			culprit->name, culprit->cgroup->quota_us, culprit->cgroup->period_us);
	else if (culprit->pid)
		fprintf(out, "%s %s (pid %d)", culprit->kind,
			culprit->vm ? vm_caption(culprit->vm).text : culprit->name, culprit->pid);
	else
		fputs(culprit->name, out);
}

/* One line for each culprit, with the VMs that suffer from it. Each VM goes by its worst finding.
 */
static void print_culprits(FILE *out, const struct finding *const *worst, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		AUTO_FREE char *text = NULL;
		size_t earlier = 0, size;
		FILE *line;

		while (!share_culprit(worst[earlier], worst[i]))
			earlier++;
		line = earlier == i ? open_memstream(&text, &size) : NULL;
		if (!line)
			continue;
		name_culprit(line, &worst[i]->culprit);
		for (size_t j = i; nr > 1 && j < nr; j++)
			if (share_culprit(worst[i], worst[j]))
				fprintf(line, "%s%s", j == i ? ", for " : ", ",
					vm_caption(worst[j]->vm).text);
		if (!fclose(line))
			print_item(out, i ? "" : "  culprit", true, "%s", text);
	}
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
	AUTO_FREE const struct finding **worst = calloc(diagnosis->nr_findings, sizeof(*worst));
	size_t nr_vms = 0;

	print_heading(out, diagnosis, first);
	for_each_of_cause(finding, first, diagnosis)
		if (worst && is_first_of_its_vm(first, finding))
			worst[nr_vms++] = finding;
	for (size_t i = 0; i < lesser(nr_vms, MAX_SHOWN); i++)
		print_item(out, i ? "" : "  evidence", true, "%s: %s",
			   vm_caption(worst[i]->vm).text, worst[i]->evidence);
	if (nr_vms > MAX_SHOWN)
		print_item(out, "", true, "and %zu more, named below; --vm NAME shows each",
			   nr_vms - MAX_SHOWN);
	print_culprits(out, worst, nr_vms);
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

/* In words, for the checks that stand for a cause of slowness. */
static void print_scope(FILE *out, const struct diagnosis *diagnosis)
{
	static const char *const topics[NR_FINDINGS] = {
		[FINDING_THROTTLED] = "quotas",
		[FINDING_PIN_OVERLAP] = "pins",
		[FINDING_CONTENDED] = "waiting for a CPU",
		[FINDING_IO_STARVED] = "waiting I/O threads",
		[FINDING_SPINNING] = "spinning",
		[FINDING_REMOTE_MEMORY] = "remote memory",
		[FINDING_HALT_POLLING] = "halt polling",
		[FINDING_MEMORY_STALL] = "memory stalls",
		[FINDING_INTERRUPTS] = "interrupts",
		[FINDING_HOST_STEAL] = "steal from this host",
		[FINDING_LOW_CLOCK] = "clocks",
		[FINDING_SHARED_CORE] = "shared and slow cores",
		[FINDING_SATURATED] = "busy guests",
	};
	char text[24 * NR_FINDINGS], *end = text;

	for (int id = 0; id < NR_FINDINGS; id++)
		if (topics[id] && diagnosis->checked & 1U << id)
			end = stpcpy(stpcpy(end, end == text ? "" : ", "), topics[id]);
	if (end != text)
		print_item(out, "checked", true, "%s", text);
	print_item(out, "not checked", true, "%s", DOCTOR_NOT_CHECKED);
}

/* One line for each reason, with all the checks that it has stopped. */
static void print_omissions(FILE *out, const struct diagnosis *diagnosis)
{
	const struct omission *all = diagnosis->omissions;

	array_for_each(omission, all, diagnosis->nr_omissions) {
		char ids[24 * NR_FINDINGS], *end = ids;
		bool is_first = true;

		array_for_each(other, all, diagnosis->nr_omissions) {
			if (other->nr_vms != omission->nr_vms ||
			    strcmp(other->why_not, omission->why_not) != 0)
				continue;
			is_first &= other >= omission;
			end = stpcpy(stpcpy(end, end == ids ? "" : ", "), finding_names[other->id]);
		}
		if (is_first)
			print_item(out, "unavailable", true, "%s, for %zu VM%s: %s", ids,
				   omission->nr_vms, plural(omission->nr_vms), omission->why_not);
	}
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
	if (diagnosis->nr_vms)
		print_scope(out, diagnosis);
	if (nr_ignored)
		print_item(out, "ignored", true, "%zu finding%s, as the configuration asks",
			   nr_ignored, plural(nr_ignored));
	if (snapshot->nr_denied)
		print_item(out, "unavailable", true,
			   "any VMs among %zu processes: no permission to examine them",
			   snapshot->nr_denied);
	print_omissions(out, diagnosis);
	if (snapshot->recorded_at)
		return;
	print_prospect(out, scx, snapshot_runs_scx(snapshot));
	if (!scx.why_usable || snapshot->sched.affinity.on)
		print_prospect(out, report_prospect(snapshot, diagnosis, false),
			       snapshot->sched.affinity.on);
}
