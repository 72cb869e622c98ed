/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between the daemon and a way of scheduling. Calls return 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "host/hazards.h"
#include "stats/sched_report.h"

struct backend;

struct backend_settings {
	const char *state_dir;
	unsigned int mechanisms; /* MECHANISM_BIT() of each that is on */
	struct terms terms;	 /* of a VM until set_terms() gives it others */
	enum share_by share_by;	 /* not SHARE_BY_KERNEL */
	enum guard guard;
	bool hides_ipis;
	const char *root;
	bool dry_run; /* only for a backend that works by affinity */
};

/* Why a backend has been unloaded, or should be. The strings last until stop(). */
struct backend_exit {
	bool ended;
	bool outdated;	 /* instead: it still runs, but a reload would serve better */
	bool routine;	 /* the kernel asks for a reload, as after CPU hotplug */
	bool operator;	 /* someone asked for it, as with SysRq-S */
	bool for_cookie; /* it has made way for core scheduling */
	const char *reason;
	const char *message;
	const char *dump; /* many lines, which quote task names */
};

struct backend_ops {
	const char *name;
	unsigned int mechanisms; /* those that it has */
	bool by_affinity;	 /* it leaves the kernel's scheduler in charge, and changes masks */
	/* Takes over the host, or logs why it cannot. -EAGAIN only says that cookies exist. */
	int (*start)(const struct backend_settings *settings, struct backend **ret);
	/* After that, or an exit for a cookie: whether start() would still say so. */
	bool (*sees_cookies)(void);
	/* Optional: those of its mechanisms that this kernel has no means for. */
	unsigned int (*lacks)(const struct backend *backend);
	/* Readable when poll() has work, such as after a VM has appeared. */
	int (*event_fd)(const struct backend *backend);
	/* To be called once a second, and whenever event_fd() is readable. */
	int (*poll)(struct backend *backend, struct backend_exit *ret);
	/* With NULL, it forgets the pid. */
	int (*set_terms)(struct backend *backend, pid_t pid, const struct terms *terms);
	/* Not by affinity: a floor for the tasks below a cgroup, in RESERVE_CPU, or with 0 none. */
	int (*set_service_floor)(struct backend *backend, uint64_t cgroup_id, unsigned int reserve);
	/* Optional: gives a VM the page through which it gets hints, or with NULL takes it away. */
	int (*set_hint_page)(struct backend *backend, pid_t pid, void *page);
	/*
	 * Optional: has a process's threads prefer some NUMA nodes, or with 0 none. @vcpu is
	 * WHOLE_PROCESS, or the index of a vCPU that differs from the rest.
	 */
	int (*set_nodes)(struct backend *backend, pid_t pid, int vcpu, uint64_t nodes);
	/* Optional: a number that changes whenever report() would list other VMs or vCPUs. */
	uint64_t (*vms_serial)(const struct backend *backend);
	int (*report)(struct backend *backend, struct sched_report *ret);
	/* Leaves the host as start() found it, and frees the backend. Waits until that is safe. */
	void (*stop)(struct backend *backend);
};

/* Whether a daemon that was killed has left changes on the host. */
bool backend_needs_recovery(const char *state_dir);
/* Undoes them, if there are any, whichever backend is to run next. */
int backend_recover(const char *root, const char *state_dir);

extern const struct backend_ops backend_affinity;
extern const struct backend_ops backend_scx;
/* The same scheduler inside a guest, where it reads hints rather than writing them. */
extern const struct backend_ops backend_guest;
