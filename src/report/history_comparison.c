// SPDX-License-Identifier: GPL-2.0-only
/* Each VM before and after a change. */
#include <math.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "report/history.h"
#include "report/history_parts.h"

/* The loads differ if the larger exceeds the smaller by this part, and by this many CPUs. */
#define UNLIKE_LOAD 0.15
#define UNLIKE_CPUS 0.1
#define WIDTH 7

static void print_figures(const struct means *before, const struct means *after, FILE *out)
{
	history_print_percent(before->steal, WIDTH, out);
	history_print_percent(after->steal, WIDTH, out);
	if (isnan(after->steal - before->steal))
		fprintf(out, " %*s", WIDTH, "-");
	else
		fprintf(out, " %+*.1f", WIDTH,
			round(1000 * (after->steal - before->steal)) / 10 + 0.0);
	history_print_cpus(before->cpus, WIDTH + 2, out);
	history_print_cpus(after->cpus, WIDTH, out);
	history_print_cpus(before->demand, WIDTH + 2, out);
	history_print_cpus(after->demand, WIDTH, out);
	fputs("  ", out);
}

/* Only the VMs that ran on both sides count, and each counts alike towards the steal. */
static void print_total(const struct track **tracks, FILE *out)
{
	struct means totals[NR_SIDES] = { 0 };
	unsigned int nr = 0;

	for (; *tracks; tracks++) {
		const struct sums *sums = (*tracks)->sums;

		if (!sums[SIDE_BEFORE].steal_s || !sums[SIDE_AFTER].steal_s)
			continue;
		nr++;
		for (int side = 0; side < NR_SIDES; side++) {
			const struct means means = sums_means(&sums[side]);

			totals[side].steal += (means.steal - totals[side].steal) / nr;
			totals[side].cpus += means.cpus;
			totals[side].demand += means.demand;
		}
	}
	if (nr < 2)
		return;
	fputc('\n', out);
	print_figures(&totals[SIDE_BEFORE], &totals[SIDE_AFTER], out);
	fprintf(out, "the %u on both sides\n", nr);
}

static void print_load_warning(const struct period *periods, FILE *out)
{
	const double before = periods[SIDE_BEFORE].demand / periods[SIDE_BEFORE].seconds;
	const double after = periods[SIDE_AFTER].demand / periods[SIDE_AFTER].seconds;

	if (fabs(after - before) > fmax(UNLIKE_LOAD * fmin(before, after), UNLIKE_CPUS))
		fprintf(out, "\nThe load was %s afterwards, and that alone can change the steal.\n",
			after > before ? "higher" : "lower");
}

int report_comparison_text(const struct chronicle *chronicle, FILE *out)
{
	AUTO_FREE const struct track **tracks = history_rank_tracks(chronicle);

	if (!tracks)
		return -ENOMEM;
	fputs("Before: ", out);
	history_print_period(&chronicle->periods[SIDE_BEFORE], out);
	fputs("After:  ", out);
	history_print_period(&chronicle->periods[SIDE_AFTER], out);
	fputs("\n  STEAL                     CPUS USED         CPUS WANTED\n"
	      "  BEFORE   AFTER  POINTS    BEFORE   AFTER    BEFORE   AFTER  VM\n",
	      out);
	for (const struct track **track = tracks; *track; track++) {
		const struct means before = sums_means(&(*track)->sums[SIDE_BEFORE]);
		const struct means after = sums_means(&(*track)->sums[SIDE_AFTER]);

		print_figures(&before, &after, out);
		history_print_track(chronicle, *track, out);
	}
	print_total(tracks, out);
	fputs("\nSteal is the share of the time in which a VM's vCPUs wanted to run and did not.\n",
	      out);
	print_load_warning(chronicle->periods, out);
	history_print_caveats(chronicle, out);
	return 0;
}
