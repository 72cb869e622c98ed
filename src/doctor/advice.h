/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes the plan for the findings about waiting, and gives each its part of it. */
#pragma once

#include "doctor/model.h"
#include "doctor/results.h"

/* The model must have its shares. Returns 0 or -ENOMEM. */
int advice_give(struct diagnosis *diagnosis, struct model *model);
