/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives the VMs to the NUMA balancer, and passes its choices on to the backend. */
#pragma once

#include "numa/balancer.h"

struct numa_state {
	bool is_open;
	bool is_needed; /* the host has several nodes, and the backend can follow a choice */
	struct numa_balancer balancer;
};

extern const struct vm_feature numa_feature;
