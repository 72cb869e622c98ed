/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel counts time held by a quota as time waiting for a CPU. This tells them apart. */
#pragma once

#include "stats/snapshot.h"

/* Moves the held part of each thread's FIGURE_WAIT to FIGURE_HELD. Returns 0 or -ENOMEM. */
int held_separate(struct snapshot *after, const struct snapshot *before);
