/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that are no VMs, and take CPU time that VMs could have. */
#pragma once

#include "stats/snapshot.h"

/* All processes of one name, or a cgroup whose tasks are too brief or too light to be listed. */
struct bystander {
	const char *name; /* the snapshot's */
	pid_t pid;	  /* of one of them; 0 for a cgroup */
	double run;	  /* in CPUs */
};

struct bystanders {
	struct bystander *items; /* the busiest first */
	size_t nr;
};

/* It needs a snapshot with the neighbours. Returns 0 or -ENOMEM. */
int bystanders_find(const struct snapshot *snapshot, struct bystanders *ret);
void bystanders_free(struct bystanders *bystanders);
