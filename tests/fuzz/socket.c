// SPDX-License-Identifier: GPL-2.0-only
/* What a client gets from the control socket. The daemon reads nothing from it. */
#include "fuzz.h"
#include "report/daemon_json.h"
#include "report/json.h"
#include "report/metrics.h"
#include "report/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	if (report_parse_daemon_json((const char *)data, size, &snapshot))
		return 0;
	check_output(report_daemon_json(&snapshot));
	check_output(report_status_json(&snapshot));
	check_output(report_metrics(&snapshot));
	CHECK_PRINTED(report_status_table, &snapshot);
	return 0;
}
