// SPDX-License-Identifier: GPL-2.0-only
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"
#include "host/survey.h"
#include "report/json.h"
#include "report/table.h"

/* The daemon knows no titles, so the VMs that the report names are looked up on the host. */
static void name_vms(const char *root, struct snapshot *snapshot)
{
	AUTO(namer_free) struct namer namer = { .skips_tags = true };

	if (report_status_names_vms(snapshot) &&
	    !survey_host(root, &(struct snapshot){ 0 }, snapshot))
		namer_apply(&namer, root, snapshot);
}

int command_status(const struct arguments *args)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	int err;

	/* The daemon may keep us waiting, and the kernel's word should be the fresher. */
	observe_daemon(args->state_dir, &snapshot);
	survey_kernel(args->root, &snapshot);
	err = observe_quota_paths(args->root, &snapshot);
	if (err)
		return err;

	if (args->json)
		return output_json(report_status_json(&snapshot));
	name_vms(args->root, &snapshot);
	report_status_table(&snapshot, stdout);
	return 0;
}
