/* SPDX-License-Identifier: GPL-2.0-only */
/* One look of the affinity backend: it measures, asks the policy about each team, and acts. */
#pragma once

#include "backend/affinity/steering_state.h"

/* These log their errors, and return 0 or a negative errno. steering_close() follows either way. */
int steering_open(struct steering *steering, const struct backend_settings *settings);
int steering_look(struct steering *steering, int64_t now_ns);

/* Gives every mask back. */
void steering_close(struct steering *steering);
