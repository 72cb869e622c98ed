/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line. One table of commands and one of options drive both parsing and help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define EXIT_USAGE 2

struct arguments {
	const struct command *command; /* NULL only with help or version */
	bool help;
	bool version;
	bool json;
	bool dry_run;
	bool allow_core_sched;
	const char *state_dir;
	unsigned int disabled_mechanisms;
	const char **vm_globs;
	size_t nr_vm_globs;
};

struct command {
	const char *name;
	const char *summary;
	unsigned int options;			  /* a bit for each that it takes */
	int (*run)(const struct arguments *args); /* logs its errors; 0 or a negative errno */
};

/* The result points into argv. Returns 0, or logs what is wrong and returns a negative errno. */
int arguments_parse(int argc, char **argv, struct arguments *ret);
void arguments_free(struct arguments *args);

/* Describes one command, or with NULL the program. */
void arguments_print_help(const struct command *command, FILE *out);
