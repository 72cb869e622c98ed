/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the host's own services that the configuration gives a floor, and tells the backend. */
#pragma once

#include <stdint.h>

#include "daemon/reservations.h"
#include "stats/sched_report.h"

struct service {
	uint64_t cgroup_id;
	char cgroup[256];
	struct reservation reservation;
	unsigned int told;	   /* the floor that the backend has */
	unsigned int logged_asked; /* what it asked for when the log last spoke of it */
	bool has_failed;	   /* the backend refused the last floor */
};

struct services {
	struct service *items;
	size_t nr;
	int64_t due_ms; /* of the next search */
};

struct vm_table;

/* Keeps the grants of those that it finds again, and ends the floors of those that have gone. */
void services_search(struct vm_table *table);
/* After their reservations have been fitted. */
void services_tell(struct vm_table *table);
int services_describe(const struct services *services, struct sched_report *report);
