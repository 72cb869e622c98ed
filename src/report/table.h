/* SPDX-License-Identifier: GPL-2.0-only */
/* A snapshot as text for a terminal. */
#pragma once

#include <stdio.h>

#include "stats/snapshot.h"

/* It calls them by their captions if the snapshot has the VMs, and else as the daemon does. */
bool report_status_names_vms(const struct snapshot *snapshot);
void report_status_table(const struct snapshot *snapshot, FILE *out);
void report_vms_table(const struct snapshot *snapshot, FILE *out);
