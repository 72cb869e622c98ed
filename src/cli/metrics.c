// SPDX-License-Identifier: GPL-2.0-only
#include "report/metrics.h"

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"

int command_metrics(const struct arguments *args)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	return observe_host(args, &snapshot) ?: output_text(report_metrics(&snapshot));
}
