/* SPDX-License-Identifier: GPL-2.0-only */
/* What a trial's text and its JSON both say. */
#pragma once

#include "stats/trial.h"

#define TRIAL_FAILURE "the scheduler stopped working, which ended the trial"

extern const char *const verdict_names[NR_VERDICTS];
extern const char *const outcome_names[NR_OUTCOMES];
extern const char *const trial_figure_keys[NR_TRIAL_FIGURES];

/* NULL if the series has intervals. */
const char *series_why_not(const struct series *series);

struct next_step {
	char command[4096];
	const char *why;
};

struct next_step trial_next_step(const struct trial *trial);
