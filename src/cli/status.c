// SPDX-License-Identifier: GPL-2.0-only
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"
#include "host/survey.h"
#include "report/json.h"
#include "report/table.h"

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
	report_status_table(&snapshot, stdout);
	return 0;
}
