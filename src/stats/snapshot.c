// SPDX-License-Identifier: GPL-2.0-only
#include "stats/snapshot.h"

#include <stdlib.h>
#include <string.h>

bool snapshot_is_active(const struct snapshot *snapshot)
{
	return strcmp(snapshot->sched_ext, "enabled") == 0 &&
	       strcmp(snapshot->scheduler, SCHEDULER_NAME) == 0;
}

const char *snapshot_quota_path(const struct snapshot *snapshot, size_t index)
{
	return snapshot->quota_paths ? snapshot->quota_paths[index] : NULL;
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_vms; i++)
		free(snapshot->vms[i].vcpus);
	free(snapshot->vms);
	for (size_t i = 0; snapshot->quota_paths && i < snapshot->sched.nr_quotas; i++)
		free(snapshot->quota_paths[i]);
	free(snapshot->quota_paths);
	sched_report_free(&snapshot->sched);
	*snapshot = (struct snapshot){ 0 };
}
