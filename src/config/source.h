/* SPDX-License-Identifier: GPL-2.0-only */
/* From a file as an editor saved it to plain text. */
#pragma once

#define SOURCE_MAX_SIZE (1 << 20)

/* Gives text from malloc() whose lines end in "\n". Returns why it cannot, or NULL. */
const char *source_read(const char *path, char **ret);
