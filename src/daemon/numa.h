/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives the VMs to the NUMA balancer, and passes its choices on to the backend. */
#pragma once

#include "daemon/vm_state.h"

extern const struct vm_feature numa_feature;
