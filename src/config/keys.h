/* SPDX-License-Identifier: GPL-2.0-only */
/* The keys of the configuration, and the values that each takes. */
#pragma once

#include "config/contents.h"
#include "config/errors.h"

#define NR_KEYS 17
/* inih's buffer is 200 bytes, of which it wants three for the end of the line. */
#define MAX_SETTING 197

/* Where a parser has got to. */
struct place_in_file {
	struct config *config;
	struct config_errors *errors;
	const char *file; /* NULL unless it is an included one */
	unsigned int line;
	bool in_vm_section; /* whose rule is the last */
	bool skipping;	    /* a section whose heading was refused */
	unsigned int set_on_line[NR_KEYS];
	unsigned int global_keys;      /* a bit for each that any file has set */
	char include[MAX_SETTING + 1]; /* the pattern, if this line has one */
};

#define REFUSE(place, ...) config_add_error((place)->errors, (place)->line, __VA_ARGS__)

/* Sets a key, or adds an error. It may change both strings. */
void keys_set(struct place_in_file *place, char *name, char *value);

/* Lets the keys of a [vm] section be set again. */
void keys_begin_vm_section(struct place_in_file *place);

/* Takes blanks, and then one pair of quotes, off both ends. */
char *keys_unwrap(char *text);
