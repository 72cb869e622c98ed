/* SPDX-License-Identifier: GPL-2.0-only */
/* A snapshot as JSON. Each call returns a line of ASCII from malloc(), or NULL without memory. */
#pragma once

#include "report/schema.h"
#include "stats/snapshot.h"

char *report_status_json(const struct snapshot *snapshot);
char *report_vms_json(const struct snapshot *snapshot);
char *report_top_json(const struct snapshot *snapshot);
