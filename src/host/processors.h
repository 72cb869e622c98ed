/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's CPUs in a snapshot: their cores and nodes, and where each one's time went. */
#pragma once

#include "stats/snapshot.h"

/* Returns 0 or -ENOMEM. What cannot be read is left out. */
int processors_read(const char *root, const struct snapshot *before, struct snapshot *snapshot);
