// SPDX-License-Identifier: GPL-2.0-only
#include "cli/observe.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "cli/output.h"
#include "daemon/client.h"
#include "host/cgroup.h"
#include "host/neighbours.h"
#include "host/survey.h"
#include "report/json.h"

#define DAEMON_TIMEOUT_S 3
#define REFRESH_TIMEOUT_MS 1000

void observe_daemon(const char *state_dir, struct snapshot *snapshot)
{
	int err = client_query(state_dir, DAEMON_TIMEOUT_S * 1000, snapshot);

	if (err == -ETIMEDOUT)
		log_warning("the daemon did not answer in %d s; is it stopped?", DAEMON_TIMEOUT_S);
	else if (err == -EPROTONOSUPPORT)
		log_warning("the daemon does not speak schema %d; restart it", REPORT_SCHEMA);
	else if (err && err != -ENOENT)
		log_warning("cannot ask the daemon in %s: %s", state_dir, strerror(-err));
}

static int note_quota_path(int fd, uint64_t id, const char *path, void *context)
{
	struct snapshot *snapshot = context;
	const struct sched_report *sched = &snapshot->sched;
	const struct sched_quota *quota = sched_report_find_quota(sched, id);
	char **slot;

	if (!quota)
		return 0;
	slot = &snapshot->quota_paths[quota - sched->quotas];
	if (!*slot)
		*slot = strdup(path);
	return *slot ? 0 : -ENOMEM;
}

int observe_quota_paths(const char *root, struct snapshot *snapshot)
{
	struct sched_report *sched = &snapshot->sched;
	int err;

	if (!sched->nr_quotas)
		return 0;
	sched_report_sort_quotas(sched);
	snapshot->quota_paths = calloc(sched->nr_quotas, sizeof(*snapshot->quota_paths));
	err = snapshot->quota_paths ? cgroup_walk(root, false, note_quota_path, snapshot) : -ENOMEM;
	if (err)
		log_error("cannot name the cgroups: %s", strerror(-err));
	return err;
}

int observe_host(const struct arguments *args, struct namer *namer, bool with_neighbours,
		 struct snapshot *snapshot)
{
	AUTO(snapshot_free) struct snapshot before = TAKE(*snapshot);
	const bool first = !before.taken_ns;
	int err;

	/* Warnings are given once: they would spoil top's screen. */
	if (first)
		observe_daemon(args->state_dir, snapshot);
	else
		client_query(args->state_dir, REFRESH_TIMEOUT_MS, snapshot);
	err = survey_host(args->root, &before, snapshot);
	if (!err && with_neighbours && neighbours_survey(args->root, &before, snapshot))
		err = output_no_memory();
	if (!err)
		namer_apply(namer, args->root, snapshot);
	if (first && snapshot->nr_denied && geteuid() != 0)
		log_warning("VMs of other users are not shown; run as root to see them");
	return err;
}

int observe_once(const struct arguments *args, struct snapshot *snapshot)
{
	AUTO(namer_free) struct namer namer = { 0 };

	return observe_host(args, &namer, false, snapshot);
}

int observe_selection(const struct arguments *args, struct snapshot *snapshot)
{
	if (selection_mark(args->vms, snapshot) || !args->vms.nr)
		return 0;
	if (snapshot->recorded_at)
		log_error("--vm matches no VM that ran at %s; 'kvmsched history' lists those of a "
			  "span",
			  when_format(snapshot->recorded_at).text);
	else
		log_error("--vm matches no VM; 'kvmsched vms' lists their names");
	return -ENOENT;
}
