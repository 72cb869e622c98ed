// SPDX-License-Identifier: GPL-2.0-only
#include "stats/sched_report.h"

#include <stdlib.h>

void sched_report_free(struct sched_report *report)
{
	for (size_t i = 0; i < report->nr_vms; i++)
		free(report->vms[i].vcpus);
	free(report->vms);
	free(report->quotas);
	*report = (struct sched_report){ 0 };
}
