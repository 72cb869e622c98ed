/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line. The tables of commands and of options drive both parsing and help. */
#pragma once

#include <stdio.h>

#include "cli/arguments.h"

/* The result points into argv. Returns 0, or logs what is wrong and returns a negative errno. */
int command_line_parse(int argc, char **argv, struct arguments *ret);

/* Describes one command, or with NULL the program. */
void command_line_print_help(const struct command *command, FILE *out);
