/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gives the VMs of a snapshot their titles and tags, which the snapshots that follow inherit. A
 * manager's files may be on a cluster's file system, which can stall for good, so chores read them.
 */
#pragma once

#include "base/chore.h"
#include "stats/snapshot.h"

/* It starts zeroed, but for its first member. */
struct namer {
	bool skips_tags; /* where they have a file of their own */
	struct chore *chores[NR_MANAGERS];
	int64_t applied_ms; /* 0 before the first snapshot */
};

/*
 * Reads for the VMs that are new, and again for a few of the others. The first call waits for some
 * seconds at most, and warns if that was not enough. Later ones leave what is late to the next.
 */
void namer_apply(struct namer *namer, const char *root, struct snapshot *snapshot);
void namer_free(struct namer *namer);
