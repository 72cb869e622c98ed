// SPDX-License-Identifier: GPL-2.0-only
#include "cli/past.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "cli/output.h"
#include "report/history.h"

/* On each side. It allows for a time that a customer has rounded to the half hour. */
#define NEARBY_S 900

struct chronicle past_chronicle(const struct arguments *args, struct when_span span)
{
	return (struct chronicle){ .span = span, .selection = &args->vms };
}

int past_find(struct history *history, const struct arguments *args, struct snapshot *snapshot)
{
	AUTO(chronicle_free) struct chronicle chronicle = past_chronicle(args, args->at);
	const struct episode *worst = NULL;
	int err;

	if (args->at.from == args->at.to)
		return history_find(history, args->at.from, snapshot);
	err = args->vms.nr ? chronicle_read(history, &chronicle) : 0;
	if (err)
		return err;
	array_for_each(episode, chronicle.episodes.items, chronicle.episodes.nr)
		if (!worst ||
		    (COMPARE(episode_is_meant(worst), episode_is_meant(episode))
			     ?: COMPARE(episode->stretch.worst, worst->stretch.worst)) > 0)
			worst = episode;
	return worst ? history_find(history, (time_t)worst->stretch.worst_at, snapshot)
		     : history_find_worst(history, args->at, snapshot);
}

int past_print_nearby(struct history *history, const struct arguments *args, char *document)
{
	const time_t margin = args->at.from == args->at.to ? NEARBY_S : 0;
	AUTO(chronicle_free)
	struct chronicle chronicle = past_chronicle(
		args, (struct when_span){ args->at.from - margin, args->at.to + margin });
	AUTO_FREE char *own = document;
	const int err = chronicle_read(history, &chronicle);

	if (err)
		return err;
	if (args->json)
		return output_json(report_nearby_json(&chronicle, own));
	return report_nearby_text(&chronicle, stdout) ? output_no_memory() : 0;
}
