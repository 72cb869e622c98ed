/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the scheduler on which node each VM has its memory. */
#pragma once

#include "backend/scx/roster.h"

void scx_homes_find(const struct sched_bpf *sched, int proc_fd, struct listed_vm *vm);

/* 0 is no home. */
void scx_homes_set(const struct sched_bpf *sched, struct listed_vm *vm, __u8 home);
