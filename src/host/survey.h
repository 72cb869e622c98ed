/* SPDX-License-Identifier: GPL-2.0-only */
/* Fills in a snapshot from the host below root, which is "/" on a real host. It changes nothing. */
#pragma once

#include "stats/snapshot.h"

void survey_kernel(const char *root, struct snapshot *snapshot);

/*
 * Adds the kernel's state, the VMs and their figures since the snapshot before, which may be empty.
 * It builds on what the daemon has said, if anything. Logs its errors; 0 or a negative errno.
 */
int survey_host(const char *root, const struct snapshot *before, struct snapshot *snapshot);

#define SURVEY_MIN_GAP_MS 43 /* between glances */

/* Looks at the threads again, which makes the next snapshot's figures finer. */
void survey_glance(const char *root, struct snapshot *snapshot);
