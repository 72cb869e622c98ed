/* SPDX-License-Identifier: GPL-2.0-only */
/* Who uses the CPUs that a thread waits for. */
#pragma once

#include "doctor/model.h"

/* A VM, a process, or a cgroup whose processes come and go. */
struct rival {
	struct runner *busiest; /* NULL if there is none to speak of */
	double run;		/* of all its threads there, in CPUs */
	bool with_its_cgroup;	/* a process, with the many others there */
};

/* A VM's own vCPUs count only against its other threads. With @planned, by the model's shares. */
struct rival rival_of(const struct model *model, const struct runner *victim, bool vms_too,
		      bool planned);
