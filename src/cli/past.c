// SPDX-License-Identifier: GPL-2.0-only
#include "cli/past.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"

/* On each side. It allows for a time that a customer has rounded to the half hour. */
#define NEARBY_S 900

struct chronicle past_chronicle(const struct arguments *args, struct when_span span)
{
	return (struct chronicle){ .span = span, .selection = &args->vms };
}

static bool is_in_a_fault(const struct episodes *episodes, const struct snapshot *snapshot)
{
	const double middle = (double)snapshot->recorded_at - snapshot->seconds / 2;

	array_for_each(episode, episodes->items, episodes->nr)
		if (!episode_is_meant(episode) && episode->stretch.from <= middle &&
		    middle <= episode->stretch.to)
			return true;
	return false;
}

int past_find(struct history *history, const struct arguments *args, struct snapshot *snapshot)
{
	AUTO(chronicle_free) struct chronicle chronicle = past_chronicle(args, args->at);
	const struct episode *worst = NULL;
	int err;

	if (args->at.from == args->at.to)
		return history_find(history, args->at.from, snapshot);
	err = chronicle_read(history, &chronicle);
	if (err)
		return err;
	array_for_each(episode, chronicle.episodes.items, chronicle.episodes.nr)
		if (!worst ||
		    (COMPARE(episode_is_meant(worst), episode_is_meant(episode))
			     ?: COMPARE(episode->stretch.worst, worst->stretch.worst)) > 0)
			worst = episode;
	/* Many harmless waits can add up to more than those of one starved VM. */
	if (!worst || !args->vms.nr) {
		err = history_find_worst(history, args->at, snapshot);
		if (err || !worst || episode_is_meant(worst) ||
		    is_in_a_fault(&chronicle.episodes, snapshot))
			return err;
	}
	return history_find(history, (time_t)worst->stretch.worst_at, snapshot);
}

/* The snapshot that is being taken now is not missing, hence the slack. */
static void warn_of_gap(const struct chronicle *chronicle, struct when_span at, time_t slack_s)
{
	array_for_each(gap, chronicle->gaps, chronicle->nr_gaps) {
		if (gap->from + slack_s >= at.to || gap->to - slack_s <= at.from)
			continue;
		if (at.from == at.to)
			log_warning("nothing was recorded at %s; this is the nearest snapshot",
				    when_format(at.from).text);
		else
			log_warning("nothing was recorded from %s to %s",
				    when_format(gap->from).text, when_format(gap->to).text);
		return;
	}
}

int past_read_nearby(struct history *history, const struct arguments *args,
		     const struct snapshot *snapshot, struct chronicle *ret)
{
	const time_t margin = args->at.from == args->at.to ? NEARBY_S : 0;
	int err;

	*ret = past_chronicle(args,
			      (struct when_span){ args->at.from - margin, args->at.to + margin });
	err = chronicle_read(history, ret);
	if (!err)
		warn_of_gap(ret, args->at, (time_t)snapshot->seconds + CHRONICLE_SLACK_S);
	return err;
}
