/* SPDX-License-Identifier: GPL-2.0-only */
/* The other end of the daemon's socket. */
#pragma once

#include "stats/snapshot.h"

/*
 * Fills in the daemon's part of a snapshot. Returns 0, -ENOENT if no daemon runs, -ETIMEDOUT if
 * its whole answer has not come in time, or another negative errno.
 */
int client_query(const char *state_dir, int timeout_ms, struct snapshot *snapshot);

/* The daemon's pid in our own namespace, or 0 if it has none there. */
pid_t client_peer(const char *state_dir);
