/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the host's own services that the configuration gives a floor, and tells the backend. */
#pragma once

#include "daemon/vm_state.h"

/* Keeps the grants of those that it finds again. Those that have gone become absences. */
void services_search(struct vm_table *table);
/* After their reservations have been fitted. */
void services_tell(struct vm_table *table);
int services_describe(const struct services *services, struct sched_report *report);
