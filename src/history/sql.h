/* SPDX-License-Identifier: GPL-2.0-only */
/* Statements on a history's file, for the other files of this folder. */
#pragma once

#include <sqlite3.h>

#include "history/handle.h"

/* For a statement's parameters. It takes as many as it has. */
#define MAX_NUMBERS 8
#define NUMBERS(...) ((const double[MAX_NUMBERS]){ __VA_ARGS__ })

static inline void sql_finalize(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

/* NULL after an error. @numbers may be NULL. */
sqlite3_stmt *sql_prepare(const struct history *history, const char *sql, const double *numbers);

/* These return SQLite's code, which is 0 for success. @ret gets the first row's first column. */
int sql_step(const struct history *history, sqlite3_stmt *statement, double *ret);
int sql_run(const struct history *history, const char *sql, const double *numbers, double *ret);

/* Commits the transaction if @result is 0, and otherwise rolls it back. */
int sql_end(const struct history *history, int result);

/* Logs the latest error, and returns -EIO. */
int sql_complain(const struct history *history, const char *action);

/*
 * Replaces a snapshot by the one whose id the query selects. Returns 1, 0 if there is none, or a
 * negative errno, which it logs.
 */
int sql_load(struct history *history, const char *query, const double *numbers,
	     struct snapshot *snapshot);
