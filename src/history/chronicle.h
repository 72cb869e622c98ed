/* SPDX-License-Identifier: GPL-2.0-only */
/* Questions about a span of time. Calls log their own errors, and return 0 or a negative errno. */
#pragma once

#include "history/history.h"
#include "stats/chronicle.h"

/* From the beginning of the first snapshot to the end of the last. It fails if there is none. */
int chronicle_extent(const struct history *history, struct when_span *ret);

/* Whether or not it fails, the caller frees the chronicle. */
int chronicle_read(struct history *history, struct chronicle *chronicle);
void chronicle_free(struct chronicle *chronicle);
