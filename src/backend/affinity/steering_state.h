/* SPDX-License-Identifier: GPL-2.0-only */
/* What the affinity backend keeps from one look to the next. */
#pragma once

#include "backend/affinity/gauge.h"
#include "backend/affinity/holds.h"
#include "backend/backend.h"

struct steering {
	struct backend_settings settings;
	int root_fd;
	struct roster roster;
	struct gauge gauge;
	struct holds holds;

	int64_t now_ns;
	uint64_t nr_looks;
	bool alert;    /* the last look found a team that is narrowed, or may need to be */
	bool has_load; /* the sites' figures are this look's */
	uint64_t nr_changes;
	uint64_t nr_undone;
};
