/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the scheduler on which node each VM has its memory. */
#pragma once

#include "backend/scx_roster.h"

void scx_homes_find(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd,
		    struct listed_vm *vm);

/* An empty range is no home. */
void scx_homes_set(const struct sched_bpf *sched, struct listed_vm *vm, struct range home);
