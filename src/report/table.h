/* SPDX-License-Identifier: GPL-2.0-only */
/* A snapshot as text for a terminal. */
#pragma once

#include <stdio.h>

#include "stats/snapshot.h"

void report_status_table(const struct snapshot *snapshot, FILE *out);
void report_vms_table(const struct snapshot *snapshot, FILE *out);
