/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables of digests. Calls return SQLite's code, which is 0 for success, unless noted. */
#pragma once

#include "history/digest.h"
#include "history/handle.h"

#define DIGESTS_ALL_TIME ((struct when_span){ INT64_MIN, INT64_MAX })

/* These two are for a transaction that the caller has begun. @id is that of a row of moments. */
int digests_create(const struct history *history);
int digests_add(const struct history *history, double id, struct digest *digest);

/* Digests a few of the span's snapshots that have no digest, and says whether to call it again. */
int digests_catch_up(struct history *history, struct when_span span, bool *ret_has_more);

/* For a reader, it does so until none is left. Returns 0 or a negative errno, which it logs. */
int digests_complete(struct history *history, struct when_span span);
