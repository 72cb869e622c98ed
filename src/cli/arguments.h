/* SPDX-License-Identifier: GPL-2.0-only */
/* The options, and the values that they were given. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/address.h"
#include "base/when.h"
#include "config/selection.h"

#define EXIT_USAGE 2
#define EXIT_FINDINGS 3

enum option_id {
	OPTION_BACKEND,
	OPTION_CONFIG,
	OPTION_VM,
	OPTION_DISABLE,
	OPTION_LISTEN,
	OPTION_DRY_RUN,
	OPTION_ALLOW_CORE_SCHED,
	OPTION_ALLOW_OTHER_VMS,
	OPTION_DURATION,
	OPTION_PROBE,
	OPTION_PROBE_HIGHER,
	OPTION_CONTROL,
	OPTION_ONCE,
	OPTION_COUNT,
	OPTION_INTERVAL,
	OPTION_AT,
	OPTION_FROM,
	OPTION_TO,
	OPTION_COMPARE,
	OPTION_FIT,
	OPTION_HISTORY,
	OPTION_KEEP,
	OPTION_MAX_SIZE,
	OPTION_OUTPUT,
	OPTION_NAMES,
	OPTION_SHOW,
	OPTION_JSON,
	OPTION_ROOT,
	OPTION_STATE_DIR,
	OPTION_HELP,
	OPTION_VERSION,
	NR_OPTIONS,
};

struct option_text {
	const char *name;
	const char *value; /* what the help calls it; NULL for a flag */
	const char *help;
};

extern const struct option_text option_texts[NR_OPTIONS];

struct arguments {
	const struct command *command; /* NULL only with help or version */
	bool help;
	bool version;
	bool json;
	bool dry_run;
	bool names;
	bool show;
	bool allow_core_sched;
	bool allow_other_vms;
	bool control;
	bool probe_higher;
	const char *probe;   /* NULL unless given */
	const char *backend; /* NULL for auto */
	const char *root;
	const char *state_dir;
	const char *config_path; /* NULL unless given */
	const char *history;	 /* likewise */
	const char *output;	 /* likewise */
	const char *operand;
	bool has_at;
	struct when_span at;
	bool compares;
	struct when_span change; /* that --compare names */
	const char *from, *to;	 /* as typed; NULL unless given */
	bool has_from, has_to;	 /* which a span in --from gives both */
	struct when_span span;
	struct address listen;
	unsigned int count;	  /* 0 unless given */
	unsigned int interval_ms; /* likewise */
	unsigned int duration_ms; /* likewise */
	unsigned int keep_s;	  /* likewise */
	unsigned int max_mib;	  /* likewise */
	unsigned int disabled_mechanisms;
	struct selection vms;
	const char **fits; /* as typed */
	size_t nr_fits;
};

struct command {
	const char *name;
	const char *summary;
	unsigned int options;			  /* a bit for each that it takes */
	int (*run)(const struct arguments *args); /* see commands.h */
	const char *operand; /* the name of its one argument, in brackets if optional; or NULL */
	bool schedules;	     /* the VMs that --vm chooses */
	unsigned int min_duration_s; /* for --duration; 0 for a second */
};

/* These return 0, -ENOMEM, or -EINVAL after logging what is wrong. The second follows the options.
 */
int arguments_apply(struct arguments *args, enum option_id id, const char *value);
int arguments_set_span(struct arguments *args);

void arguments_free(struct arguments *args);
