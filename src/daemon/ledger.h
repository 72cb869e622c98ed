/* SPDX-License-Identifier: GPL-2.0-only */
/* Numbers by name, which outlast the daemon in a small file of JSON. Calls log their own errors. */
#pragma once

#include <stdbool.h>

#define LEDGER_VERSION 1
/* Past this, the entries that have gone longest without a change are dropped. */
#define LEDGER_MAX_ENTRIES 16384

/* One that is all zeros is closed. */
struct ledger {
	struct json_t *entries;
	const char *folder, *name;
	bool has_changed, has_failed;
};

/*
 * Does nothing if it is open. A file that cannot be understood, as one of a later version, is
 * renamed to end in ".unread". With a NULL @folder, nothing is read or saved. Both strings must
 * last.
 */
void ledger_open(struct ledger *ledger, const char *folder, const char *name);

/* A name that has no entry has 0. Names may be any text. */
double ledger_get(const struct ledger *ledger, const char *name);
void ledger_set(struct ledger *ledger, const char *name, double number);

/* Only if it has changed. */
void ledger_save(struct ledger *ledger);
/* Saves it first. */
void ledger_close(struct ledger *ledger);
