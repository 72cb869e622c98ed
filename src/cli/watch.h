/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Takes a snapshot every interval, and glances in between; or with --at, reads them from the
 * history. Calls log their own errors.
 */
#pragma once

#include "cli/arguments.h"
#include "history/history.h"
#include "host/namer.h"

struct watch {
	/* Set by the caller. */
	const struct arguments *args;
	unsigned int interval_ms;
	unsigned int budget; /* of looks at threads, for the glances of one interval */
	bool with_neighbours;

	struct namer namer;
	struct history history;
	bool has_shown; /* the first snapshot from there */
	struct snapshot snapshot;
	unsigned int nr_glances, nr_planned; /* in this interval */
};

/* For a command that looks once, and closely. */
struct watch watch_for_a_sample(const struct arguments *args);

/* Takes the first snapshot, in which --vm has to match. Returns 0 or a negative errno. */
int watch_start(struct watch *watch);

int64_t watch_due_ms(const struct watch *watch);

/* Does what is due, if anything. Returns 1 after a new snapshot, 0, or a negative errno. */
int watch_step(struct watch *watch);

/* Sleeps and steps until there is a new snapshot. Returns 0 or a negative errno: silently, -ENODATA
 * at the end of the history. */
int watch_await(struct watch *watch);

void watch_free(struct watch *watch);
