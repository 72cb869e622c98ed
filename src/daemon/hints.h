/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds each VM's hint file, and hands its page to the backend. */
#pragma once

#include "daemon/vm_state.h"

extern const struct vm_feature hints_feature;
