// SPDX-License-Identifier: GPL-2.0-only
#include "report/doctor.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/settings_file.h"
#include "cli/watch.h"
#include "daemon/preflight.h"
#include "host/pauses.h"
#include "host/tags.h"
#include "report/verdicts.h"

struct choice {
	const struct arguments *args;
	struct config config;
	struct config_errors errors;
};

static unsigned int ignored_for(const struct choice *choice, const struct snapshot_vm *vm)
{
	const struct tags_query query = tags_query_of(vm->pid, &vm->identity, vm_cgroup_path(vm));
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", choice->args->root);
	struct tags tags = { "" };

	if (config_has_rule(&choice->config, RULE_BY_TAG))
		tags_read(root_fd, &query, &tags);
	return config_ignored(&choice->config,
			      &(struct vm_label){ query.name, query.cgroup, query.uuid, &tags });
}

static bool selects(const void *context, const struct snapshot_vm *vm, unsigned int *ret_ignored)
{
	const struct choice *choice = context;
	bool selected = !choice->args->nr_vm_globs;

	array_for_each(glob, choice->args->vm_globs, choice->args->nr_vm_globs)
		selected |= fnmatch(*glob, vm->identity.name, 0) == 0;
	*ret_ignored = ignored_for(choice, vm);
	return selected;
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

static int diagnose(const struct choice *choice)
{
	const struct arguments *args = choice->args;
	const struct risks risks = preflight_risks(args->root);
	AUTO(watch_free) struct watch watch = watch_for_a_sample(args);
	AUTO(diagnosis_free) struct diagnosis diagnosis = { .selects = selects, .context = choice };
	int err;

	watch.with_neighbours = true;
	err = sample(&watch);
	if (err)
		return err;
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
	if (args->nr_vm_globs && !diagnosis.nr_vms) {
		log_error("--vm matches no VM; 'kvmsched vms' lists their names");
		return -ENOENT;
	}

	if (args->json)
		err = output_json(report_doctor_json(&watch.snapshot, &diagnosis));
	else
		report_doctor_text(&watch.snapshot, &diagnosis, stdout);
	return err ?: (diagnosis_has_faults(&diagnosis) ? EXIT_FINDINGS : 0);
}

/* A mistake in the daemon's file must not keep an operator from a diagnosis. */
int command_doctor(const struct arguments *args)
{
	struct choice choice = { .args = args };
	int result;

	if (config_read(args->config_path, &choice.config, &choice.errors)) {
		config_log_errors(args->config_path, &choice.errors);
		if (args->config_path)
			return EXIT_USAGE;
		log_warning("going on without the configuration, so nothing is ignored");
	}
	result = diagnose(&choice);
	config_free(&choice.config);
	return result;
}
