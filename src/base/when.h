/* SPDX-License-Identifier: GPL-2.0-only */
/* Moments in the past, as people type and read them. */
#pragma once

#include <time.h>

#define WHEN_EXAMPLES "03:00, '2h ago', 'yesterday 23:30' or '2026-03-14 15:09'"

struct when_text {
	char text[40];
};

/* A moment is a span whose ends are equal. */
struct when_span {
	time_t from, to;
};

/*
 * Reads a moment, or a span such as "02:00-04:00" or "friday to now". A time of day or a weekday
 * means the last such before @now, but a time of day that ends a span is the first such after its
 * beginning. Returns 0, -ENOENT for the name of a zone that is unknown or ambiguous, -ERANGE for a
 * span that ends before it begins, or -EINVAL.
 */
int when_parse(const char *text, time_t now, struct when_span *ret);

/* The same for the two ends of a span, of which neither may be a span itself. */
int when_parse_ends(const char *from, const char *to, time_t now, struct when_span *ret);

/* In local time, in a form that when_parse() takes. An hour that occurs twice gets its zone. */
struct when_text when_format(time_t at);
/* As RFC 3339 has it. */
struct when_text when_format_utc(time_t at);
/* In its two largest units, such as "45s" or "2h05m". */
struct when_text when_format_length(double seconds);
