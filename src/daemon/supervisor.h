/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a backend loaded. Calls log their own errors, and return 0 or a negative errno. */
#pragma once

#include <stdint.h>

#include "daemon/settings.h"
#include "daemon/vm_table.h"
#include "stats/snapshot.h"

struct supervisor {
	const struct daemon_settings *settings;
	struct backend *backend; /* NULL while it waits to load */
	struct vm_table vms;
	struct daemon_state state;
	struct backend_settings loaded; /* with which the backend was last started */
	int64_t loaded_ms;
	unsigned int nr_brief_loads; /* in a row */
	int64_t due_ms;		     /* of the next step */
	unsigned int nr_failures;    /* in quick succession */
	int64_t last_failure_ms;
};

/* The caller has run the preflight. The settings must outlive the supervisor. */
int supervisor_start(struct supervisor *supervisor, const struct daemon_settings *settings,
		     int64_t now_ms);

/* To be called at due_ms, and when supervisor_fd() is readable. An error is final. */
int supervisor_step(struct supervisor *supervisor, int64_t now_ms);

/* To be called when the settings' config has changed. An error is final. */
int supervisor_reconfigure(struct supervisor *supervisor, int64_t now_ms);

/* It changes with each reload, and is negative in between. */
int supervisor_fd(const struct supervisor *supervisor);

/* Fills in the daemon's part of a snapshot. */
int supervisor_describe(const struct supervisor *supervisor, struct snapshot *snapshot);

/* Unloads the backend, if one is loaded. */
void supervisor_stop(struct supervisor *supervisor);
