/* SPDX-License-Identifier: GPL-2.0-only */
/* Snapshots in an SQLite file. Calls log their own errors, and return 0 or a negative errno. */
#pragma once

#include "base/when.h"
#include "history/handle.h"
#include "stats/snapshot.h"

#define HISTORY_DEFAULT_PATH "/var/lib/kvmsched/history.db"
#define HISTORY_VERSION 1
#define HISTORY_DEFAULT_KEEP_S (7 * 86400)
#define HISTORY_DEFAULT_MIB 512

struct retention {
	int64_t keep_s;
	uint64_t max_bytes;
};

/* Creates the file if need be. Only one process at a time can. */
int history_open_to_record(struct history *history, const char *path);
int history_open_to_read(struct history *history, const char *path);
void history_close(struct history *history);

#define HISTORY_SKIPPED 1

/*
 * Adds a snapshot that ends at @now, and thins out the older ones: all of that, or nothing, and
 * then returns HISTORY_SKIPPED. After an error, the history can only be closed.
 */
int history_add(struct history *history, const struct snapshot *snapshot, time_t now,
		struct retention retention);

/*
 * Digests a few of the snapshots that an earlier release has recorded. A recorder calls it before
 * it first adds, and again for as long as is_catching_up is set.
 */
void history_catch_up(struct history *history);

/* Replaces a snapshot by the one that is nearest to a time. It fails if none is near. */
int history_find(struct history *history, time_t at, struct snapshot *snapshot);

/* Replaces it by the one within a span in which VMs other than spare ones waited most. */
int history_find_worst(struct history *history, struct when_span span, struct snapshot *snapshot);

/*
 * Replaces it by the one at which the VMs' demand, sustained over some minutes, was highest in what
 * is kept. Gives -ENODATA, silently, if there is none.
 */
int history_find_peak(struct history *history, struct snapshot *snapshot);

/*
 * Replaces it by the next that is at least so many seconds of recording later, or earlier, or by
 * the last in that direction. Returns 1 if there is one, or else 0.
 */
int history_step(struct history *history, int seconds, struct snapshot *snapshot);

/* A history's file, in memory. */
struct excerpt {
	char *bytes; /* from malloc() */
	size_t size;
	time_t first_at, last_at;
	unsigned int nr_snapshots;
	unsigned int nr_left_out; /* since they could not be read */
};

/*
 * Makes a new history of so many seconds up to the latest snapshot. Each snapshot passes through
 * @edit, and no byte of the old file is copied. Gives -ENODATA, silently, if there is no snapshot.
 */
int history_excerpt(struct history *history, int seconds,
		    int (*edit)(struct snapshot *snapshot, void *context), void *context,
		    struct excerpt *ret);
