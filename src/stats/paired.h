/* SPDX-License-Identifier: GPL-2.0-only */
/* One figure that was measured in pairs of neighbouring periods, one under each scheduler. */
#pragma once

#include <stdbool.h>

#include "stats/figure.h"
#include "stats/interval.h"

#define TRIAL_MIN_PAIRS 6
#define TRIAL_MAX_PAIRS 30
/* A few samples may agree by chance, and then show no spread at all. */
#define TRIAL_PAIRS_FOR_VERDICT 5
/* That of a 95% interval. */
#define USUAL_RISK 0.05

enum trial_side {
	SIDE_DEFAULT,
	SIDE_KVMSCHED,
	NR_SIDES,
};

enum verdict {
	VERDICT_NO_DIFFERENCE,
	VERDICT_BETTER,
	VERDICT_WORSE,
	NR_VERDICTS,
};

struct criterion {
	int sign;	    /* of a change for the better; 0 if no change is better or worse */
	double absolute;    /* a change is negligible below this, */
	double relative;    /* or below this part of the default's figure */
	double least, most; /* that the figure can be */
};

/* It starts zeroed. */
struct series {
	double values[NR_SIDES][TRIAL_MAX_PAIRS];
	bool known[NR_SIDES][TRIAL_MAX_PAIRS];
	const char *why_not; /* of the last value that was unavailable */

	/* From series_judge(). The intervals take two pairs. */
	unsigned int nr_pairs;
	struct interval sides[NR_SIDES];
	struct interval change;
	enum verdict leaning; /* by the mean change alone */
	enum verdict verdict; /* by its whole interval */
};

void series_put(struct series *series, enum trial_side side, unsigned int pair,
		struct figure figure);

static inline bool series_has_pair(const struct series *series, unsigned int pair)
{
	return series->known[SIDE_DEFAULT][pair] && series->known[SIDE_KVMSCHED][pair];
}

/* @risk is the chance that the interval of the change misses the true change. */
void series_judge(struct series *series, unsigned int nr_pairs, struct criterion criterion,
		  double risk);
