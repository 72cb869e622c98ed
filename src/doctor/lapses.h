/* SPDX-License-Identifier: GPL-2.0-only */
/* Why the operator's settings are not in force. That concerns the host, and no one VM. */
#pragma once

#include "stats/snapshot.h"

/* The configuration as it is now. All zeros if it is unknown, as it is for the past. */
struct settings_file {
	const char *path;
	unsigned int nr_sections;	 /* that have scheduling settings */
	unsigned int nr_beyond_affinity; /* of those, with one that only scx can keep */
	unsigned int digest;
	bool is_valid;
	bool has_mistakes; /* A file that cannot be read is neither. */
	bool is_the_daemons;
};

enum lapse_id {
	LAPSE_NO_DAEMON,
	LAPSE_STEPPED_DOWN,
	LAPSE_REFUSED,
	LAPSE_MISTAKES,
	LAPSE_CHANGED,
	LAPSE_AFFINITY,
	NR_LAPSES,
};

/* Each is a warning. Its evidence is raw: reports escape it. */
struct lapse {
	enum lapse_id id;
	char evidence[512];
	const char *advice;
};

struct lapses {
	struct lapse items[NR_LAPSES];
	size_t nr;
};

extern const char *const lapse_names[NR_LAPSES];

void lapses_find(struct lapses *ret, const struct snapshot *snapshot,
		 const struct settings_file *file);
