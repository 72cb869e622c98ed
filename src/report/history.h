/* SPDX-License-Identifier: GPL-2.0-only */
/* A chronicle as text and as JSON. */
#pragma once

#include <stdio.h>

#include "stats/chronicle.h"

struct history_style {
	bool lists_all; /* episodes, however many there are */
	bool has_utf8;
};

/* These return 0 or -ENOMEM. The last is for doctor, and prints nothing if there is no episode. */
int report_history_text(const struct chronicle *chronicle, struct history_style style, FILE *out);
int report_comparison_text(const struct chronicle *chronicle, FILE *out);
int report_nearby_text(const struct chronicle *chronicle, FILE *out);

/* These return the same. The second prints a @document with the episodes added, and fails on NULL.
 */
int report_history_json(const struct chronicle *chronicle, FILE *out);
int report_episodes_json(const struct chronicle *chronicle, const char *document, FILE *out);

/* A line of ASCII from malloc(), or NULL. */
char *report_comparison_json(const struct chronicle *chronicle);
