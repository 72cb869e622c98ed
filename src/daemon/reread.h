/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads the configuration for the daemon. An included file may be on a cluster's file system, which
 * can be slow or missing, so a chore does the reading. Such a file is also edited on other hosts,
 * and is therefore read again unasked.
 */
#pragma once

#include "base/chore.h"
#include "daemon/settings.h"

struct reread {
	struct chore *chore;
	int64_t began_ms; /* of the last chore */
	bool is_wanted;	  /* by SIGHUP, and not begun yet */
	bool was_wanted;  /* the chore that runs */
	bool is_late;	  /* it has been reported as that */
};

/* Either settings or errors. */
struct reading {
	struct config config;
	struct config_errors errors;
	bool was_wanted;
	bool is_file_new; /* if it was wanted: the file itself is not the one in force */
};

/*
 * Gives the settings their config as the daemon starts. If the file is bad, it takes the last good
 * settings, or those that need no missing file, and says why in their config_error. Returns false
 * if there are neither. It logs the errors.
 */
bool reread_first(struct daemon_settings *settings);

/*
 * After a good reading: makes @error say which pattern has lost its files, or empties it. Logs a
 * loss that @error did not tell of yet.
 */
void reread_note_loss(const struct daemon_settings *settings, char *error, size_t size);

static inline void reread_ask(struct reread *reread)
{
	reread->is_wanted = true;
}

/* To be called about once a second. Returns whether @ret has something to act on, and to free. */
bool reread_step(struct reread *reread, const struct daemon_settings *settings, int64_t now_ms,
		 struct reading *ret);

/* Keeps the settings in force for reread_first(), if the daemon has a folder that lasts. */
void reread_keep(const struct daemon_settings *settings);
