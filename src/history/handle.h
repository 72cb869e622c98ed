/* SPDX-License-Identifier: GPL-2.0-only */
/* An open history, as the files of this folder share it. */
#pragma once

#include "base/when.h"
#include "stats/snapshot.h"

/* It starts zeroed, and is closed whether or not it could be opened. */
struct history {
	struct sqlite3 *db;
	const char *path;
	int lock_fd;	/* valid if above 0 */
	int64_t row;	/* that was last read */
	int last_error; /* of adding, which is logged once */
	bool has_shrunk;
	bool is_catching_up; /* see history_catch_up() */
	bool is_shadowed;    /* by temporary tables of digests */
};
