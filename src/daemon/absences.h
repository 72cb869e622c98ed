/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Holds the grant of a VM or a service that has stopped, so that a restart does not hand it to one
 * that waits. Each is known by a name that outlasts its process or its cgroup.
 */
#pragma once

#include "daemon/reservations.h"

#define ABSENCE_MS 60000

struct absence {
	char *name;
	struct reservation reservation; /* to be fitted with the others */
	int64_t until_ms;
};

struct absences {
	struct absence *items;
	size_t nr;
};

/* Returns whether it holds anything. */
bool absences_add(struct absences *absences, const char *name,
		  const struct reservation *reservation, int64_t now_ms);
/* Hands over what @reservation lacks. The rest stays held, as a VM's vCPUs come one by one. */
void absences_claim(struct absences *absences, const char *name, struct reservation *reservation);
/* After the claims, and before each fit. */
void absences_expire(struct absences *absences, int64_t now_ms);
void absences_free(struct absences *absences);
