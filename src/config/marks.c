// SPDX-License-Identifier: GPL-2.0-only
#include "config/marks.h"

#include <string.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

/* The files' own comments are cut, so none can pass for these. */
#define BEGIN "# from "
#define END "# end\n"

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return *end ? end + 1 : end;
}

/* From malloc(), or NULL if the line begins no pattern's lines. */
static char *pattern_of(const char *line)
{
	const char *rest = text_after(line, BEGIN);

	return rest ? strndup(rest, strcspn(rest, "\n")) : NULL;
}

void marks_begin(FILE *whole, const char *pattern)
{
	fprintf(whole, BEGIN "%s\n", pattern);
}

void marks_end(FILE *whole)
{
	fputs(END, whole);
}

char *marks_recall(const char *whole, const char *pattern)
{
	const char *first = NULL;

	for (const char *line = whole ?: ""; *line; line = next_line(line)) {
		AUTO_FREE char *found = pattern_of(line);

		if (found && strcmp(found, pattern) == 0)
			first = next_line(line);
		else if (first && text_after(line, END))
			return strndup(first, line - first);
	}
	return NULL;
}

void marks_log_ended(const char *before, const char *after)
{
	for (const char *line = before ?: ""; *line; line = next_line(line)) {
		AUTO_FREE char *pattern = pattern_of(line);
		AUTO_FREE char *lines = pattern ? marks_recall(after, pattern) : NULL;

		if (pattern && !lines)
			log_warning("the settings from %s have ended", pattern);
	}
}

unsigned int marks_digest(const char *whole)
{
	uLong digest = 0;

	for (const char *line = whole ?: ""; *line; line = next_line(line))
		if (*line != '#')
			digest = crc32_z(digest, (const Bytef *)line, next_line(line) - line);
	return digest;
}
