/* SPDX-License-Identifier: GPL-2.0-only */
/* The plan's changes of weights and priorities. */
#pragma once

#include "doctor/plan.h"

/* Returns whether it has added a change that favours the victim over the rival. */
bool plan_outweigh(struct plan *plan, const struct runner *victim, const struct runner *rival,
		   enum bar bar);
