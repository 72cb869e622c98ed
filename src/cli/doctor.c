// SPDX-License-Identifier: GPL-2.0-only
#include "cli/observe.h"

#include "report/doctor.h"
#include <errno.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/past.h"
#include "cli/settings_file.h"
#include "cli/watch.h"
#include "daemon/preflight.h"
#include "host/pauses.h"
#include "report/history.h"
#include "report/verdicts.h"

struct choice {
	const struct arguments *args;
	struct config config;
	struct config_errors errors;
};

static bool selects(const void *context, const struct snapshot_vm *vm, unsigned int *ret_ignored)
{
	const struct choice *choice = context;
	struct vm_label label = selection_label(vm);

	label.vmid = 0; /* A section goes by the cgroup, as it does in the daemon. */
	*ret_ignored = vm->is_left_out ? 0 : config_ignored(&choice->config, &label);
	return !vm->is_left_out;
}

static int sample(struct watch *watch)
{
	struct pauses pauses;
	int err = watch_start(watch);

	if (err || watch->args->has_at)
		return err;
	pauses_start(&pauses, watch->args->root, &watch->snapshot);
	err = watch_await(watch);
	pauses_finish(&pauses, &watch->snapshot);
	return err;
}

static size_t count_faults(const struct choice *choice, const struct snapshot *snapshot,
			   const struct episodes *episodes)
{
	size_t nr = 0;

	array_for_each(episode, episodes->items, episodes->nr) {
		const struct snapshot_vm *vm = snapshot_find_vm(snapshot, episode->vm->pid);
		unsigned int ignored;

		selects(choice, vm ?: episode->vm, &ignored);
		nr += !episode_is_meant(episode) &&
		      !(ignored & 1U << finding_of_loss(episode->loss));
	}
	return nr;
}

/* @nearby is empty unless the snapshot is from the history. */
static int print(const struct arguments *args, const struct snapshot *snapshot,
		 const struct diagnosis *diagnosis, const struct chronicle *nearby)
{
	AUTO_FREE char *document = NULL;

	if (!args->json) {
		report_doctor_text(snapshot, diagnosis, stdout);
		return report_nearby_text(nearby, stdout) ? output_no_memory() : 0;
	}
	document = report_doctor_json(snapshot, diagnosis);
	if (!args->has_at)
		return output_json(TAKE(document));
	return report_episodes_json(nearby, document, stdout) ? output_no_memory() : 0;
}

static int diagnose(const struct choice *choice)
{
	const struct arguments *args = choice->args;
	const struct risks risks = preflight_risks(args->root);
	AUTO(watch_free) struct watch watch = watch_for_a_sample(args);
	AUTO(diagnosis_free) struct diagnosis diagnosis = { .selects = selects, .context = choice };
	AUTO(chronicle_free) struct chronicle nearby = { 0 };
	int err;

	watch.with_neighbours = true;
	err = sample(&watch) ?: observe_selection(args, &watch.snapshot);
	if (!err && args->has_at)
		err = past_read_nearby(&watch.history, args, &watch.snapshot, &nearby);
	if (err)
		return err;
	diagnosis.nr_episodes = count_faults(choice, &watch.snapshot, &nearby.episodes);
	snapshot_hide_narrowing(&watch.snapshot);
	diagnosis.obstacles =
		preflight_obstacles(args->root, choice->config.allow_core_sched, false);
	diagnosis.risk = risks.text[0] ? risks.text : NULL;
	diagnosis.affinity_obstacles = preflight_affinity_obstacles(args->root);
	if (!args->has_at)
		diagnosis.file = settings_file_describe(args, &choice->config, &choice->errors,
							&watch.snapshot.daemon);
	if (diagnosis_make(&diagnosis, &watch.snapshot))
		return output_no_memory();

	err = print(args, &watch.snapshot, &diagnosis, &nearby);
	/* The snapshot of a span's trouble may have been thinned out. */
	if (err || diagnosis_has_faults(&diagnosis) ||
	    (diagnosis.nr_episodes && args->at.from != args->at.to))
		return err ?: EXIT_FINDINGS;
	if (!diagnosis_is_blind(&diagnosis, &watch.snapshot))
		return 0;
	log_error("no VM's waiting could be measured, so this is no all-clear");
	return -ENODATA;
}

/* A mistake in the daemon's file must not keep an operator from a diagnosis. */
int command_doctor(const struct arguments *args)
{
	struct choice choice = { .args = args };
	int result;

	if (config_read_in_time(args->config_path, &choice.config, &choice.errors)) {
		config_log_errors(args->config_path, &choice.errors);
		if (args->config_path)
			return EXIT_USAGE;
		log_warning("going on without the configuration, so nothing is ignored");
	}
	result = diagnose(&choice);
	config_free(&choice.config);
	return result;
}
