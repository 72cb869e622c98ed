/* SPDX-License-Identifier: GPL-2.0-only */
/* Figures in the kernel's text files, and among them the times in /proc/stat. */
#pragma once

#include "program.h"

/* The place of a time on a CPU's line. */
enum stat_column {
	STAT_IDLE = 4,
	STAT_STEAL = 8
};

/* Reads the file afresh, and counts the figures after @label from 1. */
static inline double nth_figure(int fd, const char *label, int nth)
{
	static char text[256 * 1024]; /* /proc/stat has a line for each CPU. */
	char *at = reread(fd, text, sizeof(text)) ? strstr(text, label) : NULL;
	double figure = 0;

	if (!at)
		errx(EXIT_FAILURE, "cannot read '%s'", label);
	at += strlen(label);
	while (nth--)
		figure = strtod(at, &at);
	return figure;
}

static inline double proc_stat_s(int fd, const char *label, enum stat_column column)
{
	return nth_figure(fd, label, (int)column) / (double)sysconf(_SC_CLK_TCK);
}
