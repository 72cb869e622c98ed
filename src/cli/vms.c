// SPDX-License-Identifier: GPL-2.0-only
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"
#include "report/json.h"
#include "report/table.h"

int command_vms(const struct arguments *args)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	int err = observe_once(args, &snapshot) ?: observe_selection(args, &snapshot);

	if (err)
		return err;

	if (args->json)
		return output_json(report_vms_json(&snapshot));
	report_vms_table(&snapshot, stdout);
	return 0;
}
