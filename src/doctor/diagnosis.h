/* SPDX-License-Identifier: GPL-2.0-only */
/* What is wrong with a host's VMs, judged from one snapshot. It reads and changes nothing. */
#pragma once

#include "doctor/results.h"

/* Returns 0 or -ENOMEM. Either way, the caller frees the diagnosis. */
int diagnosis_make(struct diagnosis *diagnosis, const struct snapshot *snapshot);
void diagnosis_free(struct diagnosis *diagnosis);
