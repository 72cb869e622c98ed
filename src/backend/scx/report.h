/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the scheduler's maps. VMs may come and go meanwhile. */
#pragma once

#include "backend/scx/load.h"

/* Adds all but the probes. After a failure too, the caller frees the report. */
int scx_report_read(const struct sched_bpf *sched, struct sched_report *report);
