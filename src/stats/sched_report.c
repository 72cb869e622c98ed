// SPDX-License-Identifier: GPL-2.0-only
#include "stats/sched_report.h"

#include <string.h>

#include "base/array.h"

void sched_report_free(struct sched_report *report)
{
	for (size_t i = 0; i < report->nr_vms; i++)
		free(report->vms[i].vcpus);
	free(report->vms);
	free(report->quotas);
	free(report->services);
	free(report->affinity.narrowed);
	*report = (struct sched_report){ 0 };
}

const struct sched_vm *sched_report_find_vm(const struct sched_report *report, pid_t pid)
{
	return ARRAY_FIND_ID(report->vms, report->nr_vms, pid);
}

bool sched_report_probe_is_live(const struct sched_report *report, const char *name)
{
	for (size_t i = 0; i < report->nr_probes; i++)
		if (strcmp(report->probes[i].name, name) == 0)
			return report->probes[i].live;
	return false;
}

static int compare_quotas(const void *left, const void *right)
{
	const struct sched_quota *a = left, *b = right;

	return COMPARE(a->cgroup_id, b->cgroup_id);
}

void sched_report_sort_quotas(struct sched_report *report)
{
	array_sort(report->quotas, report->nr_quotas, sizeof(*report->quotas), compare_quotas);
}

const struct sched_quota *sched_report_find_quota(const struct sched_report *report,
						  uint64_t cgroup_id)
{
	const struct sched_quota key = { .cgroup_id = cgroup_id };

	return array_find(&key, report->quotas, report->nr_quotas, sizeof(key), compare_quotas);
}
