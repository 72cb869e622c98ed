/* SPDX-License-Identifier: GPL-2.0-only */
/* What the command line asks of the history. Calls log their own errors, and return 0 or an errno.
 */
#pragma once

#include "cli/arguments.h"
#include "history/chronicle.h"

/* A chronicle that is still to be read, of the VMs that --vm chooses. */
struct chronicle past_chronicle(const struct arguments *args, struct when_span span);

/* The snapshot for --at. Of a span, it is the worst: for the chosen VMs, if there are any. */
int past_find(struct history *history, const struct arguments *args, struct snapshot *snapshot);

/*
 * The episodes around --at, or within its span. It warns if that time was not recorded, for which
 * @snapshot then cannot speak. The caller frees the chronicle in any case.
 */
int past_read_nearby(struct history *history, const struct arguments *args,
		     const struct snapshot *snapshot, struct chronicle *ret);
