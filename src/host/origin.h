/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a VM comes from, by what its tenant cannot choose. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct vm_origin {
	char cgroup[PATH_MAX]; /* of its first thread's CPU controller; empty if it has none */
	uint64_t start_ticks;
	uid_t uid;
	bool is_privileged; /* root or a system's manager has started it */
	bool is_service;    /* one of the system's, under whatever user */
};

/* Reads below root, and takes no memory lock. Returns 0 or a negative errno. */
int origin_read(const char *root, pid_t pid, struct vm_origin *ret);
