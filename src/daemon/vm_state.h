/* SPDX-License-Identifier: GPL-2.0-only */
/* What the table of VMs holds, and how it calls its features. See vm_table.h. */
#pragma once

#include <time.h>

#include "base/chore.h"
#include "daemon/absences.h"
#include "daemon/credit.h"
#include "daemon/ledger.h"
#include "daemon/reservations.h"
#include "daemon/settings.h"
#include "hint/file.h"
#include "host/tags.h"
#include "numa/balancer.h"

/* labels.c */
struct vm_labels {
	struct vm_settings settings;
	struct tags_query query;     /* has its name, its UUID and its cgroup */
	struct tags *tags;	     /* NULL until they have been read */
	char title[TITLE_SIZE];	     /* that follows from its name, as under KubeVirt */
	char key[VM_NAME_SIZE + 32]; /* by which it is known again after a restart */
	uint64_t start_ticks;
	bool is_privileged, is_service; /* see struct vm_origin */
	bool is_known;
	bool is_pending;   /* its name was late */
	bool is_refused;   /* what only a privileged VM gets */
	bool has_changed;  /* since its settings were worked out */
	int64_t tagged_ms; /* when its tags were last asked for, or 0 */
	int tags_err;
};

struct labels_state {
	bool is_needed;	 /* the settings pick VMs */
	bool is_current; /* all VMs have been matched since the settings last changed */
	struct chore *tagging;
	int64_t late_ms; /* when to warn that the chore hangs; 0 once that is done */
};

/* burst.c */
struct vm_burst {
	struct credit_rule rule; /* all zeros if it has no baseline */
	struct credit credit;
	uint64_t run_ns; /* as last counted */
	int64_t counted_ms;
};

struct burst_state {
	struct ledger ledger;
	int64_t counted_ms, saved_ms;
};

/* services.c */
struct service {
	uint64_t cgroup_id;
	char cgroup[256];
	struct reservation reservation;
	unsigned int told;	   /* the floor that the backend has */
	unsigned int logged_asked; /* what it asked for when the log last spoke of it */
	bool has_failed;	   /* the backend refused the last floor */
};

struct services {
	struct service *items;
	size_t nr;
	int64_t due_ms; /* of the next search */
	bool is_searched;
};

/* terms.c */
struct vm_terms {
	struct terms told; /* as the backend has them */
	struct reservation reservation;
	unsigned int cap;   /* what its cgroups let it use; known only if it reserves */
	unsigned int lacks; /* of its reservation, as last logged */
	bool is_placed;	    /* its cap and its CPUs have been read */
	bool must_retell;   /* a backend may forget the terms of a VM whose vCPUs have all gone */
};

struct terms_state {
	struct services services;
	struct ledger grants; /* so that they stand after a restart */
	struct absences absences;
	unsigned int free_to_reserve;
	bool is_current; /* the settings have not changed since the last update */
};

/* hints.c */
struct vm_hint {
	struct hint_file file;
	int result; /* 1 while it is served, or the errno that was last logged */
};

struct hints_state {
	bool has_dir;
	int dir_fd;		    /* open during an update, if has_dir */
	struct timespec changed_at; /* of the directory */
};

/* numa.c */
struct numa_state {
	bool is_open;
	bool is_needed; /* the host has several nodes, and the backend can follow a choice */
	struct numa_balancer balancer;
};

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

static inline struct ledger *vm_table_grants(struct vm_table *table)
{
	ledger_open(&table->terms.grants, settings_run_dir(table->settings), "grants.json");
	return &table->terms.grants;
}

/* Starts a VM's pauses anew, so that the next chance is taken to examine it. */
static inline void vm_table_examine_soon(struct vm_entry *vm)
{
	vm->pause_ms = 0;
}
