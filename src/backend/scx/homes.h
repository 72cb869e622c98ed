/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives VMs home nodes, brings their pages there, and tells the scheduler where those are. */
#pragma once

#include "backend/scx/load.h"
#include "numa/mover.h"
#include "numa/preferred.h"

/* A VM's part. It starts as all zeros. */
struct vm_home {
	struct numa_demand lodger;
	uint64_t told_nodes; /* near which the scheduler runs it */
	int64_t looked_ms, review_ms;
	uint64_t run_ns, moved_bytes;
	bool is_lodged; /* we have chosen its home, and not only found it */
	bool awaits_move;
	const char *why_not; /* all of its memory is at home */
};

/* The host's part. It starts as all zeros. */
struct scx_homes {
	pid_t moving; /* one VM at a time */
	struct move move;
	bool is_stepping;
	int64_t step_ms, checked_ms, rebalance_ms;
	const char *why_not; /* any pages are moved */
};

struct scx_roster;
struct listed_vm;

void scx_homes_look(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd,
		    struct listed_vm *vm);

/* For each poll. It never waits. */
void scx_homes_move(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd);

void scx_homes_forget(const struct sched_bpf *sched, struct listed_vm *vm);
void scx_homes_report(const struct scx_roster *roster, struct sched_report *report);
