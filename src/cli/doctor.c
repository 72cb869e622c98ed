// SPDX-License-Identifier: GPL-2.0-only
#include "report/doctor.h"

#include <fcntl.h>

#include "base/chore.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/past.h"
#include "cli/settings_file.h"
#include "cli/watch.h"
#include "daemon/preflight.h"
#include "host/pauses.h"
#include "host/tags.h"
#include "report/verdicts.h"

/* For one VM's tags. They may be on a cluster's file system, which can stall for good. */
#define TAGS_PATIENCE_MS 2000

struct choice {
	const struct arguments *args;
	struct config config;
	struct config_errors errors;
	unsigned int *stalled; /* a bit for each manager whose tags were late */
};

struct tags_chore {
	int root_fd;
	struct tags_query query;
	struct tags tags;
};

static void read_tags(void *data)
{
	struct tags_chore *job = data;

	tags_read(job->root_fd, &job->query, &job->tags);
}

static void release_tags(void *data)
{
	AUTO_FREE struct tags_chore *job = data;

	if (job->root_fd >= 0)
		close(job->root_fd);
}

static struct tags tags_of(const struct choice *choice, const struct tags_query *query)
{
	AUTO(chore_end) struct chore *chore = NULL;
	struct tags_chore *job =
		*choice->stalled & 1U << query->manager ? NULL : malloc(sizeof(*job));

	if (!job)
		return (struct tags){ "" };
	*job = (struct tags_chore){ file_open_dir(AT_FDCWD, "%s", choice->args->root),
				    *query,
				    { "" } };
	chore = chore_start(read_tags, release_tags, job);
	job = chore ? chore_result(chore, TAGS_PATIENCE_MS) : NULL;
	if (job)
		return job->tags;
	*choice->stalled |= 1U << query->manager;
	log_warning(
		"the VMs' tags could not be read in %d s, so no [tag] section ignores a finding",
		TAGS_PATIENCE_MS / 1000);
	return (struct tags){ "" };
}

static unsigned int ignored_for(const struct choice *choice, const struct snapshot_vm *vm)
{
	const struct tags_query query = tags_query_of(vm->pid, &vm->identity, vm_cgroup_path(vm));
	struct tags tags = { "" };

	if (config_has_rule(&choice->config, RULE_BY_TAG))
		tags = tags_of(choice, &query);
	return config_ignored(&choice->config,
			      &(struct vm_label){ query.name, query.cgroup, query.uuid, &tags });
}

static bool selects(const void *context, const struct snapshot_vm *vm, unsigned int *ret_ignored)
{
	const struct choice *choice = context;
	const bool selected = arguments_select_vm(choice->args, &vm->identity);

	*ret_ignored = selected ? ignored_for(choice, vm) : 0;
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
	char *document = NULL;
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
		document = report_doctor_json(&watch.snapshot, &diagnosis);
	else
		report_doctor_text(&watch.snapshot, &diagnosis, stdout);
	if (args->has_at)
		err = past_print_nearby(&watch.history, args, document);
	else if (args->json)
		err = output_json(document);
	if (err || diagnosis_has_faults(&diagnosis))
		return err ?: EXIT_FINDINGS;
	if (!diagnosis_is_blind(&diagnosis, &watch.snapshot))
		return 0;
	log_error("no VM's waiting could be measured, so this is no all-clear");
	return -ENODATA;
}

/* A mistake in the daemon's file must not keep an operator from a diagnosis. */
int command_doctor(const struct arguments *args)
{
	unsigned int stalled = 0;
	struct choice choice = { .args = args, .stalled = &stalled };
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
