/* SPDX-License-Identifier: GPL-2.0-only */
/* What doctor needs to know of the configuration, to tell whether it is in force. */
#pragma once

#include "cli/arguments.h"
#include "config/config.h"
#include "doctor/lapses.h"

/* From what config_read() gave for the arguments' file. */
struct settings_file settings_file_describe(const struct arguments *args,
					    const struct config *config,
					    const struct config_errors *errors,
					    const struct daemon_state *daemon);
