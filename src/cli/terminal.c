// SPDX-License-Identifier: GPL-2.0-only
#include "cli/terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <wchar.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/output.h"
#include "report/screen.h"

#define ESCAPE_DELAY_MS 50

struct terminal {
	attr_t attributes[NR_STYLES];
	int row;
};

static void choose_attributes(struct terminal *terminal)
{
	const char *no_color = getenv("NO_COLOR");

	terminal->attributes[STYLE_TITLE] = A_BOLD;
	terminal->attributes[STYLE_HEADER] = A_BOLD | A_UNDERLINE;
	terminal->attributes[STYLE_CRITICAL] = A_BOLD;
	terminal->attributes[STYLE_SELECTED] = A_REVERSE;
	if ((no_color && *no_color) || !has_colors() || start_color() != OK ||
	    use_default_colors() != OK)
		return;
	init_pair(STYLE_WARNING, COLOR_YELLOW, -1);
	init_pair(STYLE_CRITICAL, COLOR_RED, -1);
	terminal->attributes[STYLE_WARNING] |= COLOR_PAIR(STYLE_WARNING);
	terminal->attributes[STYLE_CRITICAL] |= COLOR_PAIR(STYLE_CRITICAL);
}

/* Cuts the line to the window by the width of its characters. Those the locale lacks become '?'. */
static void paint_line(void *context, enum style style, const char *line)
{
	struct terminal *terminal = context;
	int column = 0;

	if (move(terminal->row++, 0) != OK)
		return;
	attrset(terminal->attributes[style]);
	while (*line || (style == STYLE_SELECTED && column < COLS)) {
		wchar_t character = L' ';
		int length = *line ? mbtowc(&character, line, strlen(line)) : 0;

		if (length < 0 || wcwidth(character) < 0)
			character = L'?';
		column += wcwidth(character);
		if (column > COLS)
			break;
		addnwstr(&character, 1);
		line += length < 0 ? 1 : length;
	}
}

static int translate(int key)
{
	static const int keys[][2] = {
		{ KEY_UP, VIEW_UP },	       { KEY_DOWN, VIEW_DOWN },
		{ KEY_PPAGE, VIEW_PAGE_UP },   { KEY_NPAGE, VIEW_PAGE_DOWN },
		{ KEY_HOME, VIEW_HOME },       { KEY_END, VIEW_END },
		{ KEY_LEFT, VIEW_LEFT },       { KEY_RIGHT, VIEW_RIGHT },
		{ KEY_BACKSPACE, VIEW_ERASE }, { '\b', VIEW_ERASE },
		{ 0x7f, VIEW_ERASE },	       { KEY_ENTER, '\n' },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (key == keys[i][0])
			return keys[i][1];
	return key < KEY_MIN ? key : ERR;
}

static int seconds_moved_by(int key)
{
	if (key == '[' || key == ']')
		return key == ']' ? 1 : -1;
	return key == '}' ? 3600 : key == '{' ? -3600 : 0;
}

static bool has_hung_up(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

/* Draws one screen and waits for a reason to draw the next. Returns 1 to go on, 0 or an errno. */
static int show(struct terminal *terminal, struct watch *watch, struct view *view)
{
	const struct screen screen = { COLS, LINES, paint_line, terminal };
	AUTO(view_rows_free) struct rows rows = { 0 };
	int result = 0;

	selection_mark(watch->args->vms, &watch->snapshot);
	if (view_rows(view, &watch->snapshot, &rows))
		return output_no_memory();
	erase();
	terminal->row = 0;
	screen_draw(&screen, &watch->snapshot, view, &rows);
	refresh();

	while (!result && !has_hung_up()) {
		int key;

		timeout(clock_ms_until(watch_due_ms(watch)));
		key = getch();
		if (watch->history.db && !view->typing && seconds_moved_by(key)) {
			result = history_step(&watch->history, seconds_moved_by(key),
					      &watch->snapshot);
			return result < 0 ? result : 1;
		}
		if (key != ERR) /* A new size is a key too. */
			return translate(key) == ERR || view_press(view, &rows, translate(key));
		result = watch_step(watch);
	}
	return result;
}

int terminal_run(struct watch *watch)
{
	struct terminal terminal = { 0 };
	struct view view = VIEW_INITIAL;
	SCREEN *session;
	int result;

	setlocale(LC_CTYPE, "");
	session = newterm(NULL, stdout, stdin);
	if (!session) {
		log_error("cannot use a terminal of type '%s'; set TERM, or use --once",
			  getenv("TERM") ?: "");
		return -ENOTTY;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	choose_attributes(&terminal);

	do
		result = show(&terminal, watch, &view);
	while (result > 0);
	endwin();
	delscreen(session);
	return result;
}
