/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the credit of the VMs that have a baseline, by the scheduler's count of their CPU time. */
#pragma once

#include "daemon/vm_state.h"

extern const struct vm_feature burst_feature;
