/* SPDX-License-Identifier: GPL-2.0-only */
/* The lines of top's screen, for any way of showing them. */
#pragma once

#include "report/view.h"

enum style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_HEADER,
	STYLE_WARNING,
	STYLE_CRITICAL,
	STYLE_SELECTED,
	NR_STYLES,
};

/* Whoever shows the lines cuts them to the width. */
struct screen {
	size_t width;
	size_t height; /* 0 for no limit, and no keys */
	void (*put)(void *context, enum style style, const char *escaped_line);
	void *context;
};

void screen_draw(const struct screen *screen, const struct snapshot *snapshot, struct view *view,
		 const struct rows *rows);
