/* SPDX-License-Identifier: GPL-2.0-only */
/* One line of Prometheus's text format. A label's value stays text, whatever it holds. */
#pragma once

#include <stdio.h>

#include "stats/room.h"

struct metrics_writer {
	FILE *out;
	const struct snapshot *snapshot;
	const struct capacity *capacity; /* NULL until there have been two snapshots */
	const struct room *room;	 /* likewise */
	const char *name;		 /* of the metric being written */
	const struct snapshot_vm *vm;	 /* whose labels each series gets, or NULL */
	bool has_labels;
	bool failed;
};

static inline double series_seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

void series_begin(struct metrics_writer *w, const char *suffix);
void series_label(struct metrics_writer *w, const char *key, const char *value);
/* Only after another label. */
void series_number_label(struct metrics_writer *w, const char *key, unsigned int number);
void series_end(struct metrics_writer *w, double value);

/* A whole line with one label of its own, or with key NULL none. */
void series_write(struct metrics_writer *w, const char *key, const char *text, double value);
