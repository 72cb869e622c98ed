/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line. One table of commands and one of options drive both parsing and help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/address.h"
#include "base/when.h"

#define EXIT_USAGE 2
#define EXIT_FINDINGS 3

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
	const char **vm_globs;
	size_t nr_vm_globs;
	const char **fits; /* as typed */
	size_t nr_fits;
};

struct command {
	const char *name;
	const char *summary;
	unsigned int options;			  /* a bit for each that it takes */
	int (*run)(const struct arguments *args); /* see commands.h */
	const char *operand;			  /* the name of its one argument, or NULL */
};

/* The result points into argv. Returns 0, or logs what is wrong and returns a negative errno. */
int arguments_parse(int argc, char **argv, struct arguments *ret);
void arguments_free(struct arguments *args);

struct vm_identity;

/* Whether --vm chooses a VM. Without --vm, all are chosen. */
bool arguments_select_vm(const struct arguments *args, const struct vm_identity *identity);

/* Describes one command, or with NULL the program. */
void arguments_print_help(const struct command *command, FILE *out);
