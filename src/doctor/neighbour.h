/* SPDX-License-Identifier: GPL-2.0-only */
/* Who uses the CPUs that a thread waits for. */
#pragma once

#include "doctor/checks.h"

struct neighbour {
	struct culprit culprit;
	const char *cgroup; /* NULL if unknown */
	double run;	    /* in CPUs; 0 if there is no neighbour to speak of */
	pid_t realtime_tid; /* of a thread of it that no weight can hold back, or 0 */
};

/* The busiest VM or process there. The VM's own vCPUs count only against its helpers. */
struct neighbour neighbour_of(const struct exam *exam, const struct snapshot_thread *victim);

/* Adds it to the evidence, and makes it the culprit. */
void neighbour_blame(struct exam *exam, const struct neighbour *neighbour);

/* The CPU with the least on it that the VM may use and that is not taken, or -1. */
int neighbour_quietest_cpu(const struct exam *exam, const cpu_set_t *taken);
