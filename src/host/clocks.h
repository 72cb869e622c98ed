/* SPDX-License-Identifier: GPL-2.0-only */
/* How fast each CPU's clock runs, how fast it could, and which setting holds it down. */
#pragma once

#include "stats/snapshot.h"

/* A CPU without a cpufreq driver keeps an unknown clock. */
void clocks_read(int root_fd, const struct snapshot *before, struct snapshot *snapshot);
