/* SPDX-License-Identifier: GPL-2.0-only */
/* Steps through a command line as /proc gives it: each argument ends with a NUL. */
#pragma once

#include <stddef.h>

struct cmdline {
	const char *next;
	const char *end;
};

/* Returns NULL at the end. */
const char *cmdline_next(struct cmdline *args);

/* The value of the next "OPTION VALUE" or "OPTION=VALUE". QEMU takes "--" for "-". */
const char *cmdline_next_value(struct cmdline *args, const char *option);

/* Copies one item of a QEMU option list, where ",," is a comma, and returns the rest. */
const char *cmdline_take_item(const char *list, char *item, size_t size);
