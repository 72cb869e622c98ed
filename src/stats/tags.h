/* SPDX-License-Identifier: GPL-2.0-only */
/* The tags that a VM's manager has given it. */
#pragma once

#include <string.h>

#define TAGS_SIZE 4096

/* Each tag ends with a NUL, and an empty one ends the list. Tags are untrusted text. */
struct tags {
	char text[TAGS_SIZE];
};

#define tags_for_each(tag, tags) for (const char *tag = (tags)->text; *tag; tag += strlen(tag) + 1)
