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

/* These return a line of ASCII from malloc(), or NULL. The last adds to one of doctor's. */
char *report_history_json(const struct chronicle *chronicle);
char *report_comparison_json(const struct chronicle *chronicle);
char *report_nearby_json(const struct chronicle *chronicle, const char *document);
