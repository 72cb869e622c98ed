/* SPDX-License-Identifier: GPL-2.0-only */
/* A snapshot in Prometheus's text format. */
#pragma once

#include "stats/snapshot.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Returns text from malloc(), or NULL without memory. */
char *report_metrics(const struct snapshot *snapshot);
