// SPDX-License-Identifier: GPL-2.0-only
#include "host/tag_list.h"

#include <stdbool.h>
#include <stdio.h>

#include "base/array.h"

#define BLANKS " \t\n\v\f\r"
#define SEPARATORS BLANKS ",;"

/* Takes a tag from malloc(), or the NULL of one that could not be made. */
static int adopt(struct tag_list *list, char *tag)
{
	int err = tag ? ARRAY_APPEND(list->tags, list->nr_tags, tag) : -ENOMEM;

	if (err)
		free(tag);
	return err;
}

int tag_list_add_words(struct tag_list *list, const char *words)
{
	int err = 0;

	while (!err && *(words += strspn(words, SEPARATORS))) {
		size_t length = strcspn(words, SEPARATORS);

		err = adopt(list, strndup(words, length));
		words += length;
	}
	return err;
}

int tag_list_add_pair(struct tag_list *list, const char *key, const char *value)
{
	char *tag;

	return asprintf(&tag, "%s=%s", key, value) < 0 ? -ENOMEM : adopt(list, tag);
}

void tag_list_offer_title(struct tag_list *list, const char *text)
{
	size_t length = 0;

	if (list->title[0])
		return;
	for (text += strspn(text, BLANKS); *text && length < TITLE_SIZE - 1;) {
		const size_t nr_blanks = strspn(text, BLANKS);

		list->title[length++] = nr_blanks ? ' ' : *text;
		text += nr_blanks ?: 1;
	}
	/* These are the later bytes of a character in UTF-8. */
	while (length && (*text & 0xc0) == 0x80)
		text--, length--;
	length -= length && list->title[length - 1] == ' ';
	memset(list->title + length, 0, TITLE_SIZE - length);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int compare_lengths(const void *a, const void *b)
{
	size_t a_length = strlen(*(char *const *)a), b_length = strlen(*(char *const *)b);

	return COMPARE(a_length, b_length) ?: compare_texts(a, b);
}

static bool is_repeat(const struct tag_list *list, size_t i)
{
	return i && strcmp(list->tags[i], list->tags[i - 1]) == 0;
}

void tag_list_pack(struct tag_list *list, struct tags *ret)
{
	size_t nr_kept, used = 0;
	char *end = ret->text;

	array_sort(list->tags, list->nr_tags, sizeof(*list->tags), compare_lengths);
	for (nr_kept = 0; nr_kept < list->nr_tags; nr_kept++) {
		if (!is_repeat(list, nr_kept))
			used += strlen(list->tags[nr_kept]) + 1;
		/* The last byte is for the empty tag that ends the list. */
		if (used >= TAGS_SIZE)
			break;
	}

	array_sort(list->tags, nr_kept, sizeof(*list->tags), compare_texts);
	memset(ret, 0, sizeof(*ret));
	memcpy(ret->title, list->title, TITLE_SIZE);
	for (size_t i = 0; i < nr_kept; i++)
		if (!is_repeat(list, i))
			end = stpcpy(end, list->tags[i]) + 1;
}

void tag_list_free(struct tag_list *list)
{
	for (size_t i = 0; i < list->nr_tags; i++)
		free(list->tags[i]);
	free(list->tags);
}
