/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's life, from preflight to unloading. Calls log their own errors. */
#pragma once

#include "daemon/settings.h"

/*
 * Returns 0 after SIGTERM or SIGINT, which it leaves blocked, or else a negative errno. On SIGHUP
 * it replaces the settings' config, which stays the caller's to free.
 */
int daemon_run(struct daemon_settings *settings);

/* Says what daemon_run() would do, or why it would refuse. It changes and loads nothing. */
int daemon_dry_run(const struct daemon_settings *settings);
