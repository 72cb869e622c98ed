/* SPDX-License-Identifier: GPL-2.0-only */
/* An amount of CPU time, as a section gives it. */
#pragma once

#include <math.h>

#include "sched/terms.h"

struct amount {
	double number;
	bool is_percent; /* of a VM's vCPUs; otherwise it is of CPUs */
};

/* In RESERVE_CPU. What is not 0 is never rounded to that, which would lift a limit. */
static inline unsigned int amount_for(struct amount amount, unsigned int nr_vcpus)
{
	const double cpus = amount.is_percent ? amount.number * nr_vcpus / 100 : amount.number;

	return cpus > 0 ? greater(lround(cpus * RESERVE_CPU), 1) : 0;
}
