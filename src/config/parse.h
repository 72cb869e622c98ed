/* SPDX-License-Identifier: GPL-2.0-only */
/* The lines and sections of the configuration. */
#pragma once

#include "config/contents.h"
#include "config/errors.h"

/*
 * Fills in @config from its text, which was at @path. For @earlier, see config_parse_after().
 * Returns 0 or -ENOMEM, whatever the errors.
 */
int parse_config(const char *path, bool includes, const char *earlier, struct config *config,
		 struct config_errors *errors);
