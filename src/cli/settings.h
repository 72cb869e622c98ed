/* SPDX-License-Identifier: GPL-2.0-only */
/* From the command line to the daemon's settings. */
#pragma once

#include "cli/arguments.h"
#include "daemon/settings.h"

/*
 * With a NULL backend, it chooses one as --backend says. Returns false after logging what is wrong
 * with the configuration; otherwise the caller frees the settings' config.
 */
bool settings_from_arguments(const struct arguments *args, const struct backend_ops *backend,
			     struct daemon_settings *ret);
