// SPDX-License-Identifier: GPL-2.0-only
#include "stats/paired.h"

#include <math.h>

void series_put(struct series *series, enum trial_side side, unsigned int pair,
		struct figure figure)
{
	series->values[side][pair] = figure.value;
	series->known[side][pair] = !figure.why_not;
	series->why_not = figure.why_not ?: series->why_not;
}

void series_judge(struct series *series, unsigned int nr_pairs, struct criterion criterion,
		  double risk)
{
	double sides[NR_SIDES][TRIAL_MAX_PAIRS], changes[TRIAL_MAX_PAIRS], usual, negligible;
	unsigned int nr = 0;

	for (unsigned int pair = 0; pair < nr_pairs; pair++) {
		if (!series_has_pair(series, pair))
			continue;
		for (int side = 0; side < NR_SIDES; side++)
			sides[side][nr] = series->values[side][pair];
		changes[nr] = sides[SIDE_KVMSCHED][nr] - sides[SIDE_DEFAULT][nr];
		nr++;
	}
	series->nr_pairs = nr;
	series->leaning = series->verdict = VERDICT_NO_DIFFERENCE;
	if (nr < 2)
		return;
	for (int side = 0; side < NR_SIDES; side++)
		series->sides[side] = interval_within(interval_of_mean(sides[side], nr, USUAL_RISK),
						      criterion.least, criterion.most);
	usual = series->sides[SIDE_DEFAULT].mean;
	series->change = interval_of_mean(changes, nr, risk);

	negligible = fmax(criterion.absolute, criterion.relative * fabs(usual));
	if (criterion.sign && fabs(series->change.mean) > negligible)
		series->leaning =
			criterion.sign * series->change.mean > 0 ? VERDICT_BETTER : VERDICT_WORSE;
	if (nr >= TRIAL_PAIRS_FOR_VERDICT &&
	    (series->change.low > negligible || series->change.high < -negligible))
		series->verdict = series->leaning;
	series->change =
		interval_within(series->change, criterion.least - usual, criterion.most - usual);
}
