/* SPDX-License-Identifier: GPL-2.0-only */
/* Tags as they are found, before it is known which of them fit into a struct tags. */
#pragma once

#include <stddef.h>

#include "stats/tags.h"

struct tag_list {
	char **tags;
	size_t nr_tags;
	char title[TITLE_SIZE];
};

/* These give 0 or -ENOMEM. Words are separated by white space, commas or semicolons. */
int tag_list_add_words(struct tag_list *list, const char *words);
int tag_list_add_pair(struct tag_list *list, const char *key, const char *value);

/* Takes the first that is not blank. It becomes one line, and is cut between two characters. */
void tag_list_offer_title(struct tag_list *list, const char *text);

/* Keeps the shortest tags that fit, each once and in the order of strcmp(). */
void tag_list_pack(struct tag_list *list, struct tags *ret);

void tag_list_free(struct tag_list *list);
