/* SPDX-License-Identifier: GPL-2.0-only */
/* The output of `kvmsched capacity`. */
#pragma once

#include <stdio.h>

#include "stats/bystanders.h"
#include "stats/room.h"

struct capacity_answer {
	const struct snapshot *snapshot;
	struct capacity capacity;
	struct bystanders bystanders;
	const struct newcomer *newcomers;
	size_t nr_newcomers;
	struct room room;
	time_t peak_at; /* 0 without a history */
	struct room room_at_peak;
};

struct capacity_line {
	char text[160];
};

/* For top. */
struct capacity_line report_capacity_line(const struct capacity *capacity);

/* Returns 0 or -ENOMEM. */
int report_capacity_text(const struct capacity_answer *answer, FILE *out);

/* From malloc(), or NULL. */
char *report_capacity_json(const struct capacity_answer *answer);
