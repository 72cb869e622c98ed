/* SPDX-License-Identifier: GPL-2.0-only */
/* The tags and the title that a VM's manager has given it. */
#pragma once

#include <string.h>

#define TAGS_SIZE 4096
#define TITLE_SIZE 128

/* Each tag ends with a NUL, and an empty one ends the list. Tags are untrusted text. */
struct tags {
	char text[TAGS_SIZE];
	char title[TITLE_SIZE]; /* one line; may be empty */
};

#define tags_for_each(tag, tags) for (const char *tag = (tags)->text; *tag; tag += strlen(tag) + 1)

/* The bytes after the last tag must be zeros. A tag that does not fit is left out. */
static inline void tags_append(struct tags *tags, const char *added)
{
	size_t used = 0;

	tags_for_each(tag, tags) {
		used += strlen(tag) + 1;
	}
	if (used + strlen(added) + 1 < TAGS_SIZE)
		memcpy(tags->text + used, added, strlen(added) + 1);
}
