/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses between the kinds of change that could help a thread that waits. */
#pragma once

#include "doctor/plan.h"

/* Adds the changes that it finds, and leaves the model's shares as they then are. */
void plan_relieve(struct plan *plan, struct runner *victim);
