/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backend/backend.h"
#include "config/config.h"
#include "config/selection.h"

struct daemon_settings {
	const char *root; /* of /proc and /sys: "/" on a real host */
	const char *state_dir;
	const char *lasting_dir; /* for what outlasts a boot; NULL if there is none */
	char kept_name[32];	 /* of the last good settings in it; empty for the usual one */
	bool is_by_hand;	 /* so whoever started it sees a refusal, and can mend the file */
	const struct backend_ops *backend;
	const char *backend_reason; /* why it was chosen; may be NULL */
	unsigned int mechanisms;    /* MECHANISM_BIT() of each that is on */
	struct selection vms;	    /* to which the mechanisms apply */
	bool allow_core_sched;
	bool dry_run;
	struct address listen;

	const char *config_path; /* NULL for the default */
	struct config config;	 /* replaced on SIGHUP */
	char config_error[256];	 /* why it started with others than the file's, or empty */
};

/* The file and the command line together. Where they cannot add up, the command line wins. */
static inline unsigned int settings_mechanisms(const struct daemon_settings *settings)
{
	return settings->mechanisms & ~settings->config.disabled_mechanisms;
}

static inline bool settings_allow_core_sched(const struct daemon_settings *settings)
{
	return settings->allow_core_sched || settings->config.allow_core_sched;
}

static inline const struct address *settings_listen(const struct daemon_settings *settings,
						    const struct config *config)
{
	return settings->listen.text[0] ? &settings->listen : &config->listen;
}

/* Where to keep files until the host restarts, and beyond that if possible. NULL for nowhere. */
static inline const char *settings_run_dir(const struct daemon_settings *settings)
{
	return settings->dry_run ? NULL : settings->state_dir;
}

static inline const char *settings_lasting_dir(const struct daemon_settings *settings)
{
	return settings->dry_run ? NULL : settings->lasting_dir ?: settings->state_dir;
}
