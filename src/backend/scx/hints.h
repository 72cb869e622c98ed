/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands hint pages to the scheduler. */
#pragma once

#include "backend/scx/roster.h"

/* Has the kernel pin a page for as long as the process and the scheduler last. */
int scx_hints_pin(const struct sched_bpf *sched, pid_t pid, void *page);

/* Serves a VM's file if it has one to itself, and otherwise stops. Logs each change. */
void scx_hints_settle(struct scx_roster *roster, const struct sched_bpf *sched, int dir_fd,
		      struct listed_vm *vm);

void scx_hints_withdraw(const struct sched_bpf *sched, struct listed_vm *vm);
