/* SPDX-License-Identifier: GPL-2.0-only */
/* Who uses the CPUs that a thread waits for. */
#pragma once

#include "doctor/model.h"

/* A VM, a process, or a cgroup whose processes come and go. */
struct rival {
	struct runner *busiest; /* NULL if there is none to speak of */
	double run;		/* of all its threads there, in CPUs */
	bool with_its_cgroup;	/* a process, with the many others there */
	/* If it counts on more CPUs than the victim's, from which it pushes other work there. */
	const cpu_set_t *wider;
};

/* For both of these, a VM's own vCPUs count only against its other threads. */

/* Whose fault the waiting is, by what was measured. It may be nobody's. */
struct rival rival_to_blame(const struct model *model, const struct runner *victim);

/* Who has most of the victim's CPUs by the model's shares, and so is worth a change. */
struct rival rival_in_plan(const struct model *model, const struct runner *victim, bool vms_too);
