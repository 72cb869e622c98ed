/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Whether a VM's vCPUs wake together. A vCPU's company is how many more of its siblings are
 * runnable while it is runnable than while it rests. That is 0 if they are independent, and 3 for
 * each of four that always work at once.
 */
#pragma once

#include "stats/vm.h"

/* For each round of looks at a VM's threads. */
void company_note(struct snapshot_vm *vm);

/* It is 0 until the looks can tell. */
double company_of(const struct look *look);

/* The vCPUs of one VM that wake together. */
struct vcpu_gang {
	unsigned int nr;
	double correlation; /* of any two of them, from 0 to 1 */
};

/* It has no vCPUs if the VM's are independent. */
struct vcpu_gang company_gang(const struct snapshot_vm *vm);

/* Whether a thread is in its VM's gang, if there is one. */
bool company_is_kept_by(const struct snapshot_thread *thread);
