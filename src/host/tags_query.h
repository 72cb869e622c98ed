/* SPDX-License-Identifier: GPL-2.0-only */
/* What is needed to find a VM's tags. */
#pragma once

#include <sys/types.h>

#include "stats/vm.h"

/* Kubernetes allows 256 KiB of annotations, which CRI-O stores twice and escapes up to sevenfold.
 */
#define TAGS_MAX_FILE_SIZE (4 << 20)

/*
 * What says where a VM's tags are. Plain data, so that a helper thread can be given a copy. Only
 * the pid and the cgroup prove anything: the rest comes from the VMM's command line.
 */
struct tags_query {
	pid_t pid;
	enum manager manager;
	char name[VM_NAME_SIZE];
	char uuid[40];
	char cgroup[1024]; /* of the first thread, as in /proc/PID/cgroup */
};
