/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The daemon's table of VMs. The backend says which VMs exist. The rest, such as a VM's name, its
 * hint file and the place of its memory, comes from /proc and may change without notice. So the
 * table examines each VM when it appears, and then at pauses that grow to a few seconds.
 *
 * The work is done by features. To add one, give it a member in struct vm_entry, and in struct
 * vm_table if it needs one, and list its struct vm_feature in vm_table.c.
 */
#pragma once

#include "daemon/burst.h"
#include "daemon/hints.h"
#include "daemon/labels.h"
#include "daemon/numa.h"
#include "daemon/terms.h"

/* A feature's member starts as all zeros, and only that feature writes it. */
struct vm_entry {
	pid_t pid;
	const struct sched_vm *known; /* for its vCPUs; the counters are stale */
	pid_t first_tid;	      /* tells a VM from an earlier one with the same pid */
	int pause_ms;		      /* before it is examined again; 0 for the next update */
	int64_t examined_ms;

	/* These hold for one update. */
	bool is_new;
	bool is_replaced; /* it has new vCPU threads, as after a reboot or in a new process */
	bool is_examined;

	struct vm_labels labels;
	struct vm_burst burst;
	struct vm_terms terms;
	struct vm_hint hint;
	struct numa_process *numa;
};

/* It lasts as long as one load of the backend, and starts as all zeros but for the first three. */
struct vm_table {
	const struct daemon_settings *settings;
	struct backend *backend;
	unsigned int mechanisms; /* those that are in force */

	struct vm_entry *vms; /* sorted by pid */
	size_t nr_vms;
	struct sched_report listing; /* into which the entries point */
	uint64_t listed_serial;
	bool is_listed;
	size_t cursor; /* the entry that has the first claim to being examined again */

	int64_t now_ms; /* of this update */

	struct labels_state labels;
	struct burst_state burst;
	struct terms_state terms;
	struct hints_state hints;
	struct numa_state numa;
};

/* An update makes the first four calls in this order. Features log their own errors. */
struct vm_feature {
	/* Optional: returns whether the feature needs the VMs. The table is empty while none does.
	 */
	bool (*prepare)(struct vm_table *table);
	/* Optional: for a VM that leaves. The backend has room only for those that exist. */
	void (*forget)(struct vm_table *table, struct vm_entry *vm);
	/* Optional: reads /proc for a VM whose turn has come. */
	void (*examine)(struct vm_table *table, struct vm_entry *vm);
	/* Weighs the VMs against each other, and tells the backend what has changed. */
	void (*apply)(struct vm_table *table);

	/* Optional: adds to the backend's report of a VM. @vm is NULL if the table lacks it. */
	void (*describe)(const struct vm_table *table, const struct vm_entry *vm,
			 struct sched_vm *reported);
	/* Optional: frees what the feature holds, without a call of the backend. */
	void (*close)(struct vm_table *table);
};

/* To be called after each poll of the backend. */
void vm_table_update(struct vm_table *table, int64_t now_ms);

/* To be called when the settings' config has changed, before the next update. */
static inline void vm_table_note_settings(struct vm_table *table)
{
	table->labels.is_current = table->terms.is_current = false;
}

/* Starts a VM's pauses anew, so that the next chance is taken to examine it. */
static inline void vm_table_examine_soon(struct vm_entry *vm)
{
	vm->pause_ms = 0;
}

/* Adds what the daemon knows to the backend's report. Returns 0 or -ENOMEM. */
int vm_table_describe(const struct vm_table *table, struct sched_report *report);

/* Frees the table and zeroes it, once its backend has stopped. */
void vm_table_close(struct vm_table *table);
