// SPDX-License-Identifier: GPL-2.0-only
/* The episodes, and each VM's line. Names come last, where their length upsets no column. */
#include "report/history.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "report/history_parts.h"

#define MAX_EPISODES 100
#define MAX_NEARBY 8
/* A culprit other than the first is named if it is to blame for this much of an episode. */
#define NOTABLE_SHARE 0.2

/* A column shows the last level that its steal reaches. */
static const struct level {
	double steal;
	const char *ascii, *utf8;
} levels[] = {
	{ 0, "_", "\u2581" },	 { 0.05, ".", "\u2582" }, { 0.10, "1", "\u2583" },
	{ 0.20, "2", "\u2584" }, { 0.30, "3", "\u2585" }, { 0.40, "4", "\u2586" },
	{ 0.50, "5", "\u2587" }, { 0.70, "7", "\u2588" },
};

/* A digest has only the name of a culprit. NULL unless just one VM has had that name. */
static const struct snapshot_vm *find_culprit(const struct chronicle *chronicle,
					      const struct blame *blame)
{
	const struct snapshot_vm *found = NULL;

	array_for_each(track, chronicle->tracks,
		       strcmp(blame->kind, "vm") ? 0 : chronicle->nr_tracks) {
		const struct snapshot_vm *own = NULL;

		array_for_each(vm, track->vms, track->nr_vms)
			own = strcmp((*vm)->identity.name, blame->name) ? own : *vm;
		if (own && found)
			return NULL;
		found = found ?: own;
	}
	return found;
}

static void print_blame(const struct chronicle *chronicle, const struct blame *blame, FILE *out)
{
	const struct snapshot_vm *vm = find_culprit(chronicle, blame);

	if (strcmp(blame->kind, BLAME_UNKNOWN) == 0) {
		fputs("an unknown cause", out);
		return;
	}
	if (strcmp(blame->kind, "setting") != 0) {
		history_print_escaped(blame->kind, out);
		fputc(' ', out);
	}
	history_print_escaped(vm ? vm_caption(vm).text : blame->name, out);
}

static void print_culprits(const struct chronicle *chronicle, const struct episode *episode,
			   FILE *out)
{
	array_for_each(culprit, episode->culprits, EPISODE_CULPRITS) {
		const double share = culprit->lost_s / episode->stretch.lost_s;

		if (culprit != episode->culprits && share < NOTABLE_SHARE)
			break;
		fputs(culprit == episode->culprits ? "" : ", ", out);
		print_blame(chronicle, culprit->blame, out);
		if (share <= 1 - NOTABLE_SHARE)
			fprintf(out, " (%.0f%%)", 100 * share);
	}
}

static bool is_rival(const struct blame *blame)
{
	return strcmp(blame->kind, "setting") != 0 && strcmp(blame->kind, BLAME_UNKNOWN) != 0;
}

static void print_episode(const struct chronicle *chronicle, const struct episode *episode,
			  FILE *out)
{
	const struct stretch *stretch = &episode->stretch;

	fprintf(out, "%s %6s%c %4.0f%% %4.0f%%  ", when_format(lround(stretch->from)).text,
		when_format_length(stretch->to - stretch->from).text,
		episode_is_cut(episode, chronicle->span) ? '+' : ' ', 100 * stretch_steal(stretch),
		100 * stretch->worst);
	fputs(episode->loss == LOSS_IO ? "an I/O thread of " : "", out);
	history_print_escaped(vm_caption(episode->vm).text, out);
	if (episode->loss != LOSS_HELD && episode_is_meant(episode)) {
		fputs(" waited as a spare VM, which is meant\n", out);
		return;
	}
	if (episode->loss == LOSS_HELD)
		fputs(episode_is_meant(episode) ? " was held by its own cap, which is meant: "
						: " was held by ",
		      out);
	else
		fputs(is_rival(episode->culprits->blame) ? " waited for " : " waited because of ",
		      out);
	print_culprits(chronicle, episode, out);
	fputc('\n', out);
}

static int worst_first(const void *left, const void *right)
{
	const struct episode *a = *(const struct episode *const *)left;
	const struct episode *b = *(const struct episode *const *)right;

	return COMPARE(episode_is_meant(a), episode_is_meant(b))
		       ?: COMPARE(b->stretch.lost_s, a->stretch.lost_s) ?: COMPARE(a, b);
}

/* In the order of time. Of more than @most, those are left out in which the least time was lost. */
static int print_episodes(const struct chronicle *chronicle, size_t most, FILE *out)
{
	const struct episodes *episodes = &chronicle->episodes;
	AUTO_FREE const struct episode **ranked = calloc(episodes->nr + 1, sizeof(*ranked));

	if (!ranked)
		return -ENOMEM;
	for (size_t i = 0; i < episodes->nr; i++)
		ranked[i] = &episodes->items[i];
	array_sort(ranked, episodes->nr, sizeof(*ranked), worst_first);
	fprintf(out, "%-19s %6s  %5s %5s  %s\n", "BEGAN", "LASTED", "STEAL", "WORST", "EPISODE");
	array_for_each(episode, episodes->items, episodes->nr)
		if (episodes->nr <= most || worst_first(&episode, &ranked[most]) < 0)
			print_episode(chronicle, episode, out);
	return 0;
}

static const char *glyph_of(double steal, bool has_utf8)
{
	const char *glyph = " ";

	array_for_each(level, levels, ARRAY_SIZE(levels))
		if (steal >= level->steal - 1e-6)
			glyph = has_utf8 ? level->utf8 : level->ascii;
	return glyph;
}

static int print_lines(const struct chronicle *chronicle, bool has_utf8, FILE *out)
{
	AUTO_FREE const struct track **tracks = history_rank_tracks(chronicle);
	const struct when_span span = chronicle->span;

	if (!tracks)
		return -ENOMEM;
	fprintf(out, "\n%-*s%*s %6s %6s  VM\n", LINE_COLUMNS / 2, when_format(span.from).text,
		LINE_COLUMNS / 2, when_format(span.to).text, "STEAL", "CPUS");
	for (const struct track **track = tracks; *track; track++) {
		const struct means means = sums_means((*track)->sums);

		array_for_each(steal, (*track)->line, LINE_COLUMNS)
			fputs(glyph_of(*steal, has_utf8), out);
		history_print_percent(means.steal, 6, out);
		history_print_cpus(means.cpus, 6, out);
		fputs("  ", out);
		history_print_track(chronicle, *track, out);
	}
	fprintf(out, "Each column shows the highest steal in %s, and is blank if none is known:\n",
		when_format_length((double)(span.to - span.from) / LINE_COLUMNS).text);
	fprintf(out, "%s under 5%%, and from", glyph_of(0, has_utf8));
	array_for_each(level, levels + 1, ARRAY_SIZE(levels) - 1)
		fprintf(out, "  %s %.0f%%", glyph_of(level->steal, has_utf8), 100 * level->steal);
	fputc('\n', out);
	return 0;
}

/* An all-clear holds only for the VMs and the time that were measured. */
static void print_unmeasured(const struct chronicle *chronicle, FILE *out)
{
	size_t nr = 0;

	array_for_each(track, chronicle->tracks, chronicle->nr_tracks)
		nr += track->is_selected && track->sums->steal_s < track->sums->seconds / 2;
	if (nr)
		fprintf(out,
			"The waiting of %zu VM%s could not be measured; 'kvmsched doctor' says "
			"why.\n",
			nr, nr == 1 ? "" : "s");
}

int report_history_text(const struct chronicle *chronicle, struct history_style style, FILE *out)
{
	const size_t nr = chronicle->episodes.nr, most = style.lists_all ? nr : MAX_EPISODES;
	int err = 0;

	history_print_period(chronicle->periods, out);
	fputc('\n', out);
	if (!chronicle->nr_tracks) {
		fputs("No VM ran in the recorded time.\n", out);
	} else {
		if (nr)
			err = print_episodes(chronicle, most, out);
		else
			fputs("No episode of waiting or being held was recorded.\n", out);
		if (nr > most)
			fprintf(out,
				"These are the worst %zu of %zu episodes; --vm or --json lists "
				"all.\n",
				most, nr);
		print_unmeasured(chronicle, out);
		err = err ?: print_lines(chronicle, style.has_utf8, out);
	}
	history_print_caveats(chronicle, out);
	return err;
}

int report_nearby_text(const struct chronicle *chronicle, FILE *out)
{
	const size_t nr = chronicle->episodes.nr;
	int err;

	if (!nr)
		return 0;
	fprintf(out, "\nThat is one snapshot. From %s to %s,\nthe history has %zu episode%s:\n",
		when_format(chronicle->span.from).text, when_format(chronicle->span.to).text, nr,
		nr == 1 ? "" : "s");
	err = print_episodes(chronicle, MAX_NEARBY, out);
	if (nr > MAX_NEARBY)
		fprintf(out, "These are the worst %d; 'kvmsched history' lists more.\n",
			MAX_NEARBY);
	return err;
}
