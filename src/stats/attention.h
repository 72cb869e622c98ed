/* SPDX-License-Identifier: GPL-2.0-only */
/* Which VMs get the glances between two snapshots, on a host with too many threads for all. */
#pragma once

#include "stats/snapshot.h"

/* A VM that waits less shows a glance nothing new. */
#define ATTENTION_LEAST_WAIT 0.01

/* Marks the VMs that are passed over. Returns the threads of the rest: at most @max_threads. */
size_t attention_share(struct snapshot *snapshot, size_t max_threads);
