/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the processes besides VMs that are worth balancing, such as a container's database: those
 * that have lived for a while, and have much memory of their own.
 */
#pragma once

#include "numa/balancer.h"

/* Adds such processes to the balancer, looks at them and removes them. Call it each second. */
void census_update(struct numa_balancer *balancer);
