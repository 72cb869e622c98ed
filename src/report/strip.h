/* SPDX-License-Identifier: GPL-2.0-only */
/* Which VM is on which CPU, as rows of letters. */
#pragma once

#include "report/view.h"

#define STRIP_MAX_ROWS 16
#define STRIP_ROW_SIZE 160

struct strip {
	char rows[STRIP_MAX_ROWS][STRIP_ROW_SIZE];
	size_t nr_rows;
};

/* The letter that stands for the VM in a row, or '*' once the letters have run out. */
char strip_letter(const struct snapshot *snapshot, const struct rows *rows, size_t row);

void strip_make(struct strip *strip, const struct snapshot *snapshot, const struct rows *rows,
		size_t width);
