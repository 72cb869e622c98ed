// SPDX-License-Identifier: GPL-2.0-only
#include "cli/watch.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "cli/observe.h"
#include "cli/past.h"
#include "host/survey.h"
#include "stats/attention.h"

#define SAMPLE_MS 5000
/* Looks at threads: about a sixth of a CPU, on a large host. */
#define SAMPLE_BUDGET_PER_MS 20
/* Fewer say too little of stacking. */
#define LEAST_GLANCES 4
#define SLOW_TAGS_MS 100

/* Takes a snapshot, and plans the glances that follow it. */
static int observe(struct watch *watch)
{
	const unsigned int most = excess(watch->interval_ms / SURVEY_MIN_GAP_MS, 1);
	const int err =
		observe_host(watch->args, &watch->namer, watch->with_neighbours, &watch->snapshot);
	size_t nr_threads;

	watch->nr_glances = watch->nr_planned = 0;
	if (err || !most)
		return err;
	nr_threads = attention_share(&watch->snapshot, watch->budget / lesser(most, LEAST_GLANCES));
	watch->nr_planned = nr_threads ? lesser(watch->budget / nr_threads, most) : 0;
	return 0;
}

struct watch watch_for_a_sample(const struct arguments *args)
{
	const unsigned int interval_ms = args->interval_ms ?: SAMPLE_MS;

	return (struct watch){ .args = args,
			       .interval_ms = interval_ms,
			       .budget = SAMPLE_BUDGET_PER_MS * interval_ms };
}

/* The interval does not begin while the first tags are awaited, since nothing is watched then. */
static int observe_first(struct watch *watch)
{
	const int err = observe(watch);

	return err || clock_ms_until(watch->namer.applied_ms + SLOW_TAGS_MS) ? err : observe(watch);
}

int watch_start(struct watch *watch)
{
	const struct arguments *args = watch->args;
	const int err = !args->has_at ? observe_first(watch) : history_open_to_read(&watch->history, args->history ?: HISTORY_DEFAULT_PATH)
		       ?: past_find(&watch->history, args, &watch->snapshot);

	return err ?: observe_selection(args, &watch->snapshot);
}

static int64_t start_ms(const struct watch *watch)
{
	return watch->snapshot.taken_ns / (int64_t)MSEC;
}

int64_t watch_due_ms(const struct watch *watch)
{
	/* Odd, so that the glances fall into step with no tick and no quota's period. */
	const unsigned int gap_ms = (watch->interval_ms / (watch->nr_planned + 1) - 1) | 1;

	if (watch->history.db)
		return clock_now_ms() + watch->interval_ms;
	return start_ms(watch) + (watch->nr_glances < watch->nr_planned
					  ? gap_ms * (watch->nr_glances + 1)
					  : watch->interval_ms);
}

int watch_step(struct watch *watch)
{
	if (clock_ms_until(watch_due_ms(watch)))
		return 0;
	if (clock_ms_until(start_ms(watch) + watch->interval_ms)) {
		survey_glance(watch->args->root, &watch->snapshot);
		watch->nr_glances++;
		return 0;
	}
	return observe(watch) ?: 1;
}

int watch_await(struct watch *watch)
{
	int result = 0;

	if (watch->history.db) {
		result = watch->has_shown ? history_step(&watch->history, 1, &watch->snapshot) : 1;
		result = result ?: -ENODATA;
		watch->has_shown = true;
	}
	while (!result) {
		poll(NULL, 0, clock_ms_until(watch_due_ms(watch)));
		result = watch_step(watch);
	}
	return result < 0 ? result : 0;
}

void watch_free(struct watch *watch)
{
	namer_free(&watch->namer);
	history_close(&watch->history);
	snapshot_free(&watch->snapshot);
}
