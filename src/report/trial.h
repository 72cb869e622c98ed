/* SPDX-License-Identifier: GPL-2.0-only */
/* A trial that has been judged. */
#pragma once

#include <stdio.h>

#include "stats/trial.h"

/* Returns 0 or -ENOMEM. */
int report_trial_text(const struct trial *trial, FILE *out);

/* A line of ASCII from malloc(), or NULL without memory. */
char *report_trial_json(const struct trial *trial);
