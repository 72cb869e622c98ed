/* SPDX-License-Identifier: GPL-2.0-only */
/* Strings, including those that someone else chose. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for any escaped form of a string that fits in size bytes. */
#define TEXT_ESCAPED_SIZE(size) (4 * (size))

/*
 * Copies text as printable UTF-8, and returns buffer. Control characters, marks that change the
 * direction of writing and invalid bytes become \xNN. What does not fit is left out.
 */
char *text_escape(char *buffer, size_t size, const char *text);

/* The whole of text, escaped, from malloc(); or NULL. */
char *text_escaped(const char *text);

/* Copies as much as fits, and always terminates the copy. */
void text_copy(char *buffer, size_t size, const char *text);

/* Returns what follows the prefix, or NULL if text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Reads the decimal number at *text and steps over it. False if there is none that fits an int. */
bool text_take_number(const char **text, unsigned int *ret);

/* Whether text is exactly a prefix, a decimal number and a suffix, as "CPU 3/KVM" is. */
bool text_match_number(const char *text, const char *prefix, const char *suffix, unsigned int *ret);

bool text_ends_with(const char *text, const char *suffix);

/* In lines of keys and values, finds the value of a key. Returns NULL if no line has it. */
const char *text_value_of(const char *lines, const char *key);

/* The same for a number, which is 0 if no line has the key. */
uint64_t text_number_of(const char *lines, const char *key);

/*
 * Reads a duration such as "3ms" or "1.5 s", in any letter case. A bare number counts in
 * bare_unit_ns; if that is 0, it gives -ENODATA. Anything else gives -EINVAL.
 */
int text_parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ret_ns);

/* The index of the word that someone who typed text most likely meant, or -1 if none is close. */
int text_nearest(const char *text, const char *const *words, size_t nr_words);
