/* SPDX-License-Identifier: GPL-2.0-only */
/* Weighted max-min shares by water-filling. It shares no code with the policy. */
#pragma once

#include "model.h"

/* For a model whose tasks are busy, unpinned and in leaf groups. In CPUs, by group. */
void ideal_shares(const struct model *model, double shares[MODEL_MAX_GROUPS]);
