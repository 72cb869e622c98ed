/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's life, from preflight to unloading. Calls log their own errors. */
#pragma once

#include "daemon/settings.h"

/*
 * Returns 0 after SIGTERM or SIGINT, which it leaves blocked, or else a negative errno. On SIGHUP
 * it replaces the settings' config, which stays the caller's to free.
 */
int daemon_run(struct daemon_settings *settings);

/* The same, for a caller that has called daemon_claim() and so holds the lock. */
int daemon_run_claimed(struct daemon_settings *settings);

/* Checks the host, locks the directory and restores what was left. Returns the lock's descriptor.
 */
int daemon_claim(const struct daemon_settings *settings);

/* Gives back the masks that a killed affinity backend had narrowed. Returns 0 if there are none. */
int daemon_restore(const char *root, const char *state_dir);

/*
 * Says what daemon_run() would do, or why it would refuse. It changes and loads nothing. The
 * affinity backend watches the host for that long.
 */
int daemon_dry_run(const struct daemon_settings *settings, unsigned int duration_ms);
