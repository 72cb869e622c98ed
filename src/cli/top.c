// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "report/json.h"
#include "report/screen.h"

#define DEFAULT_INTERVAL_MS 1000
/* Looks at threads between two refreshes. */
#define BUDGET 2000
#define PLAIN_WIDTH 80

static void print_line(void *context, enum style style, const char *line)
{
	puts(line);
}

static int print_screen(const struct snapshot *snapshot)
{
	const struct screen screen = { .width = PLAIN_WIDTH, .put = print_line };
	AUTO(view_rows_free) struct rows rows = { 0 };
	struct view view = VIEW_INITIAL;

	if (view_rows(&view, snapshot, &rows))
		return output_no_memory();
	screen_draw(&screen, snapshot, &view, &rows);
	return 0;
}

static int print_reports(struct watch *watch, unsigned int count, bool json)
{
	int err = 0;

	for (unsigned int i = 0; !err && i < count; i++) {
		err = watch_await(watch);
		if (err == -ENODATA) /* The history has no more. */
			return 0;
		selection_mark(watch->args->vms, &watch->snapshot);
		if (i && !json)
			putchar('\n');
		if (!err)
			err = json ? output_json(report_top_json(&watch->snapshot))
				   : print_screen(&watch->snapshot);
		err = err ?: output_flush();
	}
	return err;
}

int command_top(const struct arguments *args)
{
	AUTO(watch_free)
	struct watch watch = { .args = args,
			       .interval_ms = args->interval_ms ?: DEFAULT_INTERVAL_MS,
			       .budget = BUDGET };
	const bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	/* The past does not change, so one screen of it is an answer. */
	const unsigned int count = args->count ?: args->json || (args->has_at && !has_terminal);
	int err;

	if (!count && !has_terminal) {
		log_error("top needs a terminal; use --once or --json in scripts");
		return EXIT_USAGE;
	}
	err = watch_start(&watch);
	if (err)
		return err;
	return count ? print_reports(&watch, count, args->json) : terminal_run(&watch);
}
