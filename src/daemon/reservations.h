/* SPDX-License-Identifier: GPL-2.0-only */
/* Fits reservations into the host. It reads and changes nothing. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of any set of CPUs. The rest is left to the host's own tasks, and to other VMs. */
#define RESERVABLE_PERCENT 90

struct reservation {
	cpu_set_t cpus; /* that its vCPUs may use */
	uint64_t since; /* among new ones, the lowest goes first */
	unsigned int asked, granted;
	bool takes_cores; /* and so may keep a second thread idle for each CPU */
};

/*
 * What has been granted stands, as far as it is still asked for and the CPUs are still there. The
 * rest is granted in order, until the host is full or the CPUs that one is confined to are. Returns
 * what is left to reserve on the whole host, or -ENOMEM.
 */
int reservations_fit(struct reservation **all, size_t nr, const cpu_set_t *online);
