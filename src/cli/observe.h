/* SPDX-License-Identifier: GPL-2.0-only */
/* Fills in a snapshot from the host below root and from the daemon. Calls log their own errors. */
#pragma once

#include "stats/snapshot.h"

void observe_kernel(const char *root, struct snapshot *snapshot);

/* Leaves has_daemon false if none answers, with a warning unless there simply is none. */
void observe_daemon(const char *state_dir, struct snapshot *snapshot);

/* These build on what the daemon has said, if anything. They return 0 or a negative errno. */
int observe_quota_paths(const char *root, struct snapshot *snapshot);
int observe_vms(const char *root, struct snapshot *snapshot);
