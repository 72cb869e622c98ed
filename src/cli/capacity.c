// SPDX-License-Identifier: GPL-2.0-only
#include "report/capacity.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch.h"

/* In all. It is as many as KVM gives one VM, and bounds the time that a forecast takes. */
#define MOST_NEW_VCPUS 4096

/* Returns what is wrong with the word, or NULL. */
static const char *parse_newcomer(const char *word, struct newcomer *ret)
{
	char *end;

	*ret = (struct newcomer){ .duty = 1 };
	if (!text_take_number(&word, &ret->nr_vcpus) || (*word && *word != '@'))
		return "it must be VCPUS or VCPUS@PERCENT, such as 4 or 4@30";
	if (!ret->nr_vcpus)
		return "a VM has at least one vCPU";
	if (!*word++)
		return NULL;
	ret->duty = strtod(word, &end) / 100;
	if (end == word || end != word + strspn(word, "0123456789.") ||
	    (*end && strcmp(end, "%") != 0) || ret->duty > 1)
		return "the percentage must be a number from 0 to 100";
	return NULL;
}

static bool parse_newcomers(const struct arguments *args, struct newcomer *newcomers)
{
	uint64_t nr_vcpus = 0;

	for (size_t i = 0; i < args->nr_fits; i++) {
		const char *fault = parse_newcomer(args->fits[i], &newcomers[i]);

		if (fault) {
			log_error("--fit '%s': %s", args->fits[i], fault);
			return false;
		}
		nr_vcpus += newcomers[i].nr_vcpus;
	}
	if (nr_vcpus > MOST_NEW_VCPUS)
		log_error("--fit takes at most %d vCPUs in all", MOST_NEW_VCPUS);
	return nr_vcpus <= MOST_NEW_VCPUS;
}

/*
 * Leaves the snapshot empty if there is no peak. The default history is this machine's, so it says
 * nothing of another root. A fault in it is logged, but must not cost the operator the answer.
 */
static int find_peak(const struct arguments *args, struct snapshot *peak)
{
	AUTO(history_close) struct history history = { 0 };
	int err;

	if (args->has_at || (!args->history &&
			     (strcmp(args->root, "/") != 0 || access(HISTORY_DEFAULT_PATH, F_OK))))
		return 0;
	err = history_open_to_read(&history, args->history ?: HISTORY_DEFAULT_PATH)
		      ?: history_find_peak(&history, peak);
	if (!err || err == -ENODATA)
		return 0;
	snapshot_free(peak);
	if (args->history)
		return err;
	log_warning("going on without the history, so the room at the peak may be less");
	return 0;
}

static void answer_free(struct capacity_answer *answer)
{
	capacity_free(&answer->capacity);
	bystanders_free(&answer->bystanders);
}

static int work_out(struct capacity_answer *answer, const struct snapshot *peak)
{
	const struct snapshot *now = answer->snapshot;
	int err = capacity_measure(now, &answer->capacity)
			  ?: capacity_choose_moves(now, &answer->capacity);

	err = err ?: bystanders_find(now, &answer->bystanders);
	err = err ?: room_measure(now, now, answer->newcomers, answer->nr_newcomers, &answer->room);
	answer->peak_at = peak->recorded_at;
	if (err || !answer->peak_at)
		return err;
	return room_measure(peak, now, answer->newcomers, answer->nr_newcomers,
			    &answer->room_at_peak);
}

int command_capacity(const struct arguments *args)
{
	AUTO(watch_free) struct watch watch = watch_for_a_sample(args);
	AUTO(snapshot_free) struct snapshot peak = { 0 };
	AUTO_FREE struct newcomer *newcomers = calloc(args->nr_fits + 1, sizeof(*newcomers));
	AUTO(answer_free)
	struct capacity_answer answer = { .snapshot = &watch.snapshot,
					  .newcomers = newcomers,
					  .nr_newcomers = args->nr_fits };
	int err;

	if (!newcomers)
		return output_no_memory();
	if (!parse_newcomers(args, newcomers))
		return EXIT_USAGE;
	watch.with_neighbours = true;
	err = find_peak(args, &peak) ?: watch_start(&watch) ?: watch_await(&watch);
	if (err)
		return err;
	snapshot_hide_narrowing(&watch.snapshot);
	if (work_out(&answer, &peak))
		return output_no_memory();
	if (args->json)
		return output_json(report_capacity_json(&answer));
	return report_capacity_text(&answer, stdout) ? output_no_memory() : 0;
}
