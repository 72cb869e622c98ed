/* SPDX-License-Identifier: GPL-2.0-only */
/* The terms of VMs and services, in words and in columns. The texts are raw: callers escape them.
 */
#pragma once

#include "stats/snapshot.h"

/* Empty if there is nothing to say. */
struct terms_text {
	char text[160];
};

/* Such as "has only 1.00 of 2.00 CPUs: ...", with the reason. */
struct terms_text terms_text_reserve(unsigned int asked, unsigned int granted, unsigned int limit,
				     bool by_affinity);
struct terms_text terms_text_limit(const struct sched_vm *vm);
struct terms_text terms_text_credit(const struct sched_vm *vm);

enum term {
	TERM_CLASS,
	TERM_RESERVE,
	TERM_LIMIT,
	TERM_BASELINE,
	TERM_CREDIT,
	NR_TERMS,
};

struct terms_columns {
	unsigned int shown; /* a bit for each term */
	int class_width;
	size_t name_width; /* that a table should leave for the VMs' captions */
};

/* A table has only the columns that say something of a VM that --vm has chosen. */
struct terms_columns terms_columns(const struct snapshot *snapshot);

/* Each cell has a blank before it. */
struct terms_text terms_titles(struct terms_columns columns);
struct terms_text terms_cells(const struct snapshot_vm *vm, struct terms_columns columns);
