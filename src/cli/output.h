/* SPDX-License-Identifier: GPL-2.0-only */
/* Standard output. Calls log their own errors, and return 0 or a negative errno. */
#pragma once

/* Prints and frees what a report returned, which is NULL if it ran out of memory. */
int output_json(char *document);
int output_text(char *text);

/* Says so, and returns -ENOMEM. */
int output_no_memory(void);

/* Finds out whether everything printed so far has arrived. */
int output_flush(void);
