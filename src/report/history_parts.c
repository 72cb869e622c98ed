// SPDX-License-Identifier: GPL-2.0-only
#include "report/history_parts.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_GAPS 5
/* A VM that was there for less of the time is marked. */
#define WHOLE_TIME 0.95

static double most_steal(const struct track *track)
{
	double most = -1;

	array_for_each(sums, track->sums, NR_SIDES)
		most = fmax(most, sums_means(sums).steal);
	return most;
}

static int most_steal_first(const void *left, const void *right)
{
	const struct track *a = *(const struct track *const *)left;
	const struct track *b = *(const struct track *const *)right;

	return COMPARE(most_steal(b), most_steal(a))
		       ?: strverscmp(track_vm(a)->identity.name, track_vm(b)->identity.name)
		       ?: COMPARE(a, b);
}

const struct track **history_rank_tracks(const struct chronicle *chronicle)
{
	const struct track **tracks = calloc(chronicle->nr_tracks + 1, sizeof(*tracks));
	size_t nr = 0;

	array_for_each(track, chronicle->tracks, tracks ? chronicle->nr_tracks : 0)
		if (track->is_selected)
			tracks[nr++] = track;
	array_sort(tracks, nr, sizeof(*tracks), most_steal_first);
	return tracks;
}

bool history_is_former_name(const struct track *track, size_t index)
{
	for (size_t later = index + 1; later < track->nr_vms; later++)
		if (strcmp(track->vms[later]->identity.name, track->vms[index]->identity.name) == 0)
			return false;
	return index + 1 < track->nr_vms;
}

void history_print_escaped(const char *text, FILE *out)
{
	char escaped[PATH_MAX];

	fputs(text_escape(escaped, sizeof(escaped), text), out);
}

static bool has_namesake(const struct chronicle *chronicle, const struct track *track)
{
	array_for_each(other, chronicle->tracks, chronicle->nr_tracks)
		if (other != track &&
		    strcmp(track_vm(other)->identity.name, track_vm(track)->identity.name) == 0)
			return true;
	return false;
}

void history_print_track(const struct chronicle *chronicle, const struct track *track, FILE *out)
{
	static const char *const sides[NR_SIDES] = { " before", " after" };

	history_print_escaped(vm_caption(track_vm(track)).text, out);
	if (has_namesake(chronicle, track))
		fprintf(out, " (pid %d)", track_vm(track)->pid);
	for (size_t i = 0; i < track->nr_vms; i++) {
		if (history_is_former_name(track, i)) {
			fputs(", formerly ", out);
			history_print_escaped(track->vms[i]->identity.name, out);
		}
	}
	if (track->nr_restarts == 1)
		fputs(", restarted", out);
	else if (track->nr_restarts)
		fprintf(out, ", restarted %u times", track->nr_restarts);
	for (int side = 0; side < NR_SIDES; side++) {
		const double seconds = track->sums[side].seconds;

		if (seconds > 0 && seconds < WHOLE_TIME * chronicle->periods[side].seconds)
			fprintf(out, ", seen for %s%s", when_format_length(seconds).text,
				chronicle->compares ? sides[side] : "");
	}
	fputc('\n', out);
}

void history_print_percent(double share, int width, FILE *out)
{
	if (isnan(share))
		fprintf(out, " %*s", width, "-");
	else
		fprintf(out, " %*.1f%%", width - 1, 100 * share);
}

void history_print_cpus(double cpus, int width, FILE *out)
{
	if (isnan(cpus))
		fprintf(out, " %*s", width, "-");
	else
		fprintf(out, " %*.2f", width, cpus);
}

void history_print_period(const struct period *period, FILE *out)
{
	fprintf(out, "%s to %s, of which %s is recorded\n", when_format(period->span.from).text,
		when_format(period->span.to).text, when_format_length(period->seconds).text);
	fprintf(out, "  load       the VMs wanted %.2f of the host's %.0f CPUs, on average\n",
		period->demand / period->seconds, period->cpus / period->seconds);
	fputs("  scheduler  ", out);
	array_for_each(reign, period->reigns, period->nr_reigns) {
		fputs(reign == period->reigns ? "" : ", ", out);
		history_print_escaped(reign->scheduler, out);
		if (period->nr_reigns > 1)
			fprintf(out, " for %s", when_format_length(reign->seconds).text);
	}
	fputc('\n', out);
}

void history_print_caveats(const struct chronicle *chronicle, FILE *out)
{
	if (chronicle->nr_gaps || chronicle->thinned_until)
		fputc('\n', out);
	array_for_each(gap, chronicle->gaps, lesser(chronicle->nr_gaps, MAX_GAPS))
		fprintf(out, "Nothing was recorded from %s to %s.\n", when_format(gap->from).text,
			when_format(gap->to).text);
	if (chronicle->nr_gaps > MAX_GAPS)
		fprintf(out, "--json lists all %zu gaps in the recording.\n", chronicle->nr_gaps);
	if (chronicle->thinned_until)
		fprintf(out,
			"Up to %s, an earlier release has kept only the host's worst\n"
			"snapshots. For that time, episodes may be missing or too short, and the\n"
			"means are too high.\n",
			when_format(chronicle->thinned_until).text);
}
