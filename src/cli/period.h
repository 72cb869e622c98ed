/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures one period of a trial. It never asks the daemon, so both sides are measured alike. */
#pragma once

#include "cli/progress.h"
#include "stats/snapshot.h"
#include "stats/trial.h"

struct period {
	const char *root;
	enum trial_side side;
	unsigned int pair;
	unsigned int duration_ms;
};

/* Replaces a snapshot, which may be empty. Logs its errors; 0 or a negative errno. */
int period_survey(const char *root, struct snapshot *snapshot);

/* Adds the VMs' figures to the trial, and moves the snapshot on. Likewise, or gives -EINTR. */
int period_measure(struct period period, struct progress *progress, struct snapshot *snapshot,
		   struct trial *trial);
