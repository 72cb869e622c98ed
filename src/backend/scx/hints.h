/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands hint pages to the scheduler. */
#pragma once

#include "backend/scx/load.h"

/*
 * Has the kernel pin a page for as long as the process and the scheduler last, in place of any
 * earlier one. NULL takes the page away.
 */
int scx_hints_pin(const struct sched_bpf *sched, pid_t pid, void *page);
