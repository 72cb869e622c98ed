/* SPDX-License-Identifier: GPL-2.0-only */
/* What a history gives up as it ages or fills. Calls return SQLite's code, which is 0 for success.
 */
#pragma once

#include "history/handle.h"

/* The longest time for which one snapshot stands. */
#define THINNING_COARSEST_S 600

/* @now_s is the time of recording. */
int thinning_apply(const struct history *history, double now_s, double keep_s);

/* The pages that this frees are used again. */
int thinning_make_room(const struct history *history, double max_bytes);
