/* SPDX-License-Identifier: GPL-2.0-only */
/* From a file as an editor saved it to plain text. */
#pragma once

#include "config/config.h"

#define SOURCE_MAX_SIZE (1 << 20)

/* Returns text from malloc() whose lines end in "\n", or adds an error and returns NULL. */
char *source_read(const char *path, struct config_errors *errors);
