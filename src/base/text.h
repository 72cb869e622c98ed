/* SPDX-License-Identifier: GPL-2.0-only */
/* Strings, including those that someone else chose. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Room for any escaped form of a string that fits in size bytes. */
#define TEXT_ESCAPED_SIZE(size) (4 * (size))

/*
 * Copies text as printable UTF-8, and returns buffer. Control characters, marks that change the
 * direction of writing and invalid bytes become \xNN. What does not fit is left out.
 */
char *text_escape(char *buffer, size_t size, const char *text);

/* Copies as much as fits, and always terminates the copy. */
void text_copy(char *buffer, size_t size, const char *text);

/* Returns what follows the prefix, or NULL if text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Reads the decimal number at *text and steps over it. False if there is none that fits an int. */
bool text_take_number(const char **text, unsigned int *ret);

/* Whether text is exactly a prefix, a decimal number and a suffix, as "CPU 3/KVM" is. */
bool text_match_number(const char *text, const char *prefix, const char *suffix, unsigned int *ret);
