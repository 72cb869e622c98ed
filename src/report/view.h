/* SPDX-License-Identifier: GPL-2.0-only */
/* What the user of top has chosen to see, and how keys change that. */
#pragma once

#include "stats/snapshot.h"

/* A figure_id, or one of these. */
#define SORT_BY_NAME NR_FIGURES
#define SORT_BY_PID (NR_FIGURES + 1)
#define NR_SORTS (NR_FIGURES + 2)

/* Any other key is its byte. */
enum view_key {
	VIEW_UP = 256,
	VIEW_DOWN,
	VIEW_PAGE_UP,
	VIEW_PAGE_DOWN,
	VIEW_HOME,
	VIEW_END,
	VIEW_LEFT,
	VIEW_RIGHT,
	VIEW_ERASE,
};

struct view {
	int sort;
	bool reversed;
	char filter[64]; /* a part of the caption, or a tag, in any letter case */
	bool typing;	 /* the filter */
	bool helping;
	pid_t selected;	     /* 0 for the first row */
	bool inside;	     /* the selected VM */
	size_t first_thread; /* shown there; drawing keeps it in range */
	size_t page;	     /* rows on the screen last drawn */
};

#define VIEW_INITIAL ((struct view){ .sort = FIGURE_WORST_WAIT })

/* The VMs that pass the filter, in order. */
struct rows {
	const struct snapshot_vm **vms;
	size_t nr;
	size_t selected;
};

/* Returns 0 or -ENOMEM. */
int view_rows(const struct view *view, const struct snapshot *snapshot, struct rows *ret);
void view_rows_free(struct rows *rows);

/* Returns false if the key asks to quit. */
bool view_press(struct view *view, const struct rows *rows, int key);
