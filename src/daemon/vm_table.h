/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The daemon's table of VMs. The backend says which VMs exist. The rest, such as a VM's name, its
 * hint file and the place of its memory, comes from /proc and may change without notice. So the
 * table examines each VM when it appears, and then at pauses that grow to a few seconds.
 *
 * The work is done by features. To add one, give it a member in struct vm_entry, and in struct
 * vm_table if it needs one. Both are in vm_state.h. Then list its struct vm_feature in vm_table.c.
 */
#pragma once

#include "daemon/vm_state.h"

/* To be called after each poll of the backend. */
void vm_table_update(struct vm_table *table, int64_t now_ms);

/* To be called when the settings' config has changed, before the next update. */
static inline void vm_table_note_settings(struct vm_table *table)
{
	table->labels.is_current = table->terms.is_current = false;
}

/* Adds what the daemon knows to the backend's report. Returns 0 or -ENOMEM. */
int vm_table_describe(const struct vm_table *table, struct sched_report *report);

/* Frees the table and zeroes it, once its backend has stopped. */
void vm_table_close(struct vm_table *table);
