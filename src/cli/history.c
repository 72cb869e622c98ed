// SPDX-License-Identifier: GPL-2.0-only
#include "report/history.h"

#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/past.h"

#define DEFAULT_SPAN_S 86400

/* A comparison runs to the end of the recording, and its first side is as long as its second. */
static struct when_span span_of(const struct arguments *args, struct when_span recorded)
{
	const time_t now = time(NULL);
	struct when_span span = args->span;

	/* A file from another host may be ahead of this one's clock. */
	if (args->has_to)
		span.to = MIN(span.to, MAX(now, recorded.to));
	else if (args->compares || (args->has_from ? span.from : recorded.from) >= now)
		span.to = recorded.to;
	else
		span.to = now;
	if (args->has_from)
		return span;
	span.from = args->compares ? args->change.from - (span.to - args->change.to)
				   : span.to - DEFAULT_SPAN_S;
	span.from = MAX(span.from, recorded.from);
	return span;
}

static int check_answer(const struct arguments *args, const struct chronicle *chronicle,
			struct when_span recorded)
{
	const struct period *before = &chronicle->periods[SIDE_BEFORE];
	const struct period *after = &chronicle->periods[SIDE_AFTER];
	bool has_vm = !args->vms.nr;

	if (!before->seconds || (args->compares && !after->seconds)) {
		const bool lacks_after = before->seconds || args->change.to >= recorded.to;
		const char *where = !args->compares ? "in that span"
				    : lacks_after   ? "after the change"
						    : "before the change";

		log_error("nothing was recorded %s; the history begins at %s and ends at %s", where,
			  when_format(recorded.from).text, when_format(recorded.to).text);
		return -ENODATA;
	}
	array_for_each(track, chronicle->tracks, chronicle->nr_tracks)
		has_vm |= track->is_selected;
	if (!has_vm)
		log_error("--vm matches no VM that was recorded from %s to %s",
			  when_format(chronicle->span.from).text,
			  when_format(chronicle->span.to).text);
	return has_vm ? 0 : -ENOENT;
}

static int print(const struct arguments *args, const struct chronicle *chronicle)
{
	struct history_style style = { .lists_all = args->vms.nr };
	int err;

	if (args->json && args->compares)
		return output_json(report_comparison_json(chronicle));
	if (args->json)
		return report_history_json(chronicle, stdout) ? output_no_memory() : 0;
	style.has_utf8 = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	err = args->compares ? report_comparison_text(chronicle, stdout)
			     : report_history_text(chronicle, style, stdout);
	return err ? output_no_memory() : 0;
}

int command_history(const struct arguments *args)
{
	AUTO(history_close) struct history history = { 0 };
	AUTO(chronicle_free) struct chronicle chronicle = { 0 };
	struct when_span recorded;
	int err = history_open_to_read(&history, args->history ?: HISTORY_DEFAULT_PATH)
			  ?: chronicle_extent(&history, &recorded);

	if (err)
		return err;
	chronicle = past_chronicle(args, span_of(args, recorded));
	chronicle.compares = args->compares;
	chronicle.change = args->change;
	return chronicle_read(&history, &chronicle)
		       ?: check_answer(args, &chronicle, recorded) ?: print(args, &chronicle);
}
