/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out what --vm and the configuration can know each VM by, and so its settings. */
#pragma once

#include "daemon/vm_state.h"

extern const struct vm_feature labels_feature;
