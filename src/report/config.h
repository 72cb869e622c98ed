/* SPDX-License-Identifier: GPL-2.0-only */
/* A configuration as it was understood, or its mistakes. */
#pragma once

#include "config/config.h"

/* Returns one line of JSON from malloc(), or NULL. @path is NULL for the default file. */
char *report_config_json(const char *path, const struct config *config,
			 const struct config_errors *errors);
