/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of kvmsched's own settings would help. */
#pragma once

#include <stdio.h>

#include "doctor/plan.h"
#include "doctor/results.h"

/* Whether the settings are in force on this host, or could be. */
bool terms_can_help(const struct diagnosis *diagnosis, const struct snapshot *snapshot);

/* For a thread whose waiting no change of the plan ends. Returns whether it has named any. */
bool terms_advise(FILE *out, const struct model *model, const struct runner *victim);

/* For a change of weights that is at the cost of one of the host's services. */
void terms_advise_floor(FILE *out, const struct change *change);
