/* SPDX-License-Identifier: GPL-2.0-only */
/* Fills in a snapshot from the host below root and from the daemon. Calls log their own errors. */
#pragma once

#include "cli/arguments.h"
#include "host/namer.h"
#include "stats/snapshot.h"

/* Leaves has_daemon false if none answers, with a warning unless there simply is none. */
void observe_daemon(const char *state_dir, struct snapshot *snapshot);

/* Builds on what the daemon has said, if anything. Returns 0 or a negative errno. */
int observe_quota_paths(const char *root, struct snapshot *snapshot);

/* Replaces a snapshot, which may be empty, by a new one with figures for the time in between. */
int observe_host(const struct arguments *args, struct namer *namer, bool with_neighbours,
		 struct snapshot *snapshot);

/* The same for a command that takes only one snapshot. */
int observe_once(const struct arguments *args, struct snapshot *snapshot);

/* Marks the VMs that --vm leaves out. It is an error if that is all of them. */
int observe_selection(const struct arguments *args, struct snapshot *snapshot);
