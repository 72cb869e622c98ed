/* SPDX-License-Identifier: GPL-2.0-only */
/* Fits a trial into its duration, however long it takes to load a scheduler. It reads no clock. */
#pragma once

#include <stdint.h>

#include "stats/trial.h"

#define USUAL_PERIOD_MS 10000
#define LEAST_PERIOD_MS 500

struct timetable {
	int64_t end_ms;
	/* Of a pair, besides its two periods. One slow pair says little of the rest. */
	uint64_t overhead_ms, worst_ms;
};

static inline void timetable_note(struct timetable *timetable, unsigned int pair,
				  uint64_t overhead_ms)
{
	const uint64_t second_ms = lesser(overhead_ms, timetable->worst_ms);

	timetable->overhead_ms = !pair	     ? overhead_ms
				 : pair == 1 ? second_ms
					     : greater(second_ms, timetable->overhead_ms);
	timetable->worst_ms = greater(overhead_ms, timetable->worst_ms);
}

static inline unsigned int timetable_pairs(unsigned int duration_ms)
{
	return lesser(greater(duration_ms / (NR_SIDES * USUAL_PERIOD_MS), TRIAL_MIN_PAIRS),
		      TRIAL_MAX_PAIRS);
}

/* For the next of so many pairs; 0 if not even that one fits. Periods shrink before pairs go. */
static inline unsigned int timetable_period_ms(const struct timetable *timetable,
					       unsigned int nr_pairs, int64_t now_ms)
{
	const uint64_t left_ms = excess(timetable->end_ms, now_ms);
	const uint64_t spare_ms =
		lesser(excess(timetable->worst_ms, timetable->overhead_ms), left_ms / 8);

	if (left_ms < timetable->overhead_ms + NR_SIDES * LEAST_PERIOD_MS)
		return 0;
	return greater(excess((left_ms - spare_ms) / nr_pairs, timetable->overhead_ms) / NR_SIDES,
		       LEAST_PERIOD_MS);
}

/* What to ask for next time, in minutes. */
static inline unsigned int timetable_enough_min(const struct timetable *timetable,
						unsigned int duration_ms)
{
	return (greater(2ULL * duration_ms,
			TRIAL_MIN_PAIRS * (timetable->overhead_ms + NR_SIDES * USUAL_PERIOD_MS)) +
		59999) /
	       60000;
}
