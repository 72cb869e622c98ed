/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The comments in a configuration's whole text that say which lines each `include` gave. A pattern
 * that has lost its files gets those lines again, since an empty folder may be a mount point whose
 * file system is away.
 */
#pragma once

#include <stdio.h>

void marks_begin(FILE *whole, const char *pattern);
void marks_end(FILE *whole);

/* The lines that a pattern gave, from malloc(); or NULL. Each call takes a NULL text as empty. */
char *marks_recall(const char *whole, const char *pattern);

/* Warns of each pattern that gave lines to the first text, and gives none to the second. */
void marks_log_ended(const char *before, const char *after);

/* Of the settings alone. */
unsigned int marks_digest(const char *whole);
