/* SPDX-License-Identifier: GPL-2.0-only */
/* Asking where the pages of a process are, and moving them. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* The arguments of move_pages(2). With no targets it only asks. */
struct page_list {
	pid_t pid;
	size_t nr;
	const unsigned long *addresses;
	const int *targets;
	int *nodes; /* negative for a page that is absent, or has not moved */
};

/* Returns 0 or a negative errno. */
int pages_move(struct page_list *list);
