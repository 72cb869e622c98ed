/* SPDX-License-Identifier: GPL-2.0-only */
/* What the libFuzzer targets share. A broken promise aborts, as a sanitizer's finding does. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A copy from malloc(), with one more NUL. */
static inline char *terminated(const uint8_t *data, size_t size)
{
	char *text = calloc(size + 1, 1);

	assert(text);
	return memcpy(text, data, size);
}

/* Frees output, having checked that no input can steer a terminal through it. */
static inline void check_output(char *text)
{
	assert(text);
	for (const char *c = text; *c; c++)
		assert(*c == '\n' || ((unsigned char)*c >= ' ' && *c != 0x7f));
	free(text);
}

/* The same for what a function prints to its last argument. */
#define CHECK_PRINTED(print, ...)                              \
	do {                                                   \
		char *printed;                                 \
		size_t length;                                 \
		FILE *out = open_memstream(&printed, &length); \
                                                               \
		print(__VA_ARGS__, out);                       \
		fclose(out);                                   \
		check_output(printed);                         \
	} while (0)
