/* SPDX-License-Identifier: GPL-2.0-only */
/* The metrics, in a table for each subject. A table ends with an entry that has no name. */
#pragma once

#include "report/series.h"

enum metric_scope {
	OF_HOST,
	OF_DAEMON,
	OF_SCHEDULER,
	OF_VM,
	OF_SCHEDULED_VM,
};

struct metric {
	const char *name;
	const char *type;
	enum metric_scope scope;
	void (*write)(struct metrics_writer *w);
	const char *help;
};

extern const struct metric metrics_of_host[];
extern const struct metric metrics_of_capacity[];
extern const struct metric metrics_of_terms[];
extern const struct metric metrics_of_vms[];
