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

/* Whether any VM is spare, or has a limit or credit. Tables have no such columns otherwise. */
bool terms_need_columns(const struct snapshot *snapshot);

/* Each cell has a blank before it. Without @all, there is only the one for the credit. */
struct terms_text terms_titles(bool all);
struct terms_text terms_cells(const struct snapshot_vm *vm, bool all);
