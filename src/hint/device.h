/* SPDX-License-Identifier: GPL-2.0-only */
/* Inside a guest: the hint device, and which of its slots is which CPU's. */
#pragma once

#include "sched/hint_page.h"

#define HINT_NO_ID 0xffff

struct hint_device {
	struct hint_page *page; /* writable, as the kernel pins no other; we never write to it */
	char name[32];
	__u16 ids[MAX_CPUS]; /* the host's for each online CPU, else HINT_NO_ID */
};

/* Reads below root, which is "/" in a real guest. Returns 0, or logs and gives a negative errno. */
int hint_device_open(const char *root, struct hint_device *ret);
void hint_device_close(struct hint_device *device);

/* Finds every CPU's slot. Those that the host has not filled in yet read as unknown. */
void hint_device_find_keys(const struct hint_device *device, struct hint_key keys[MAX_CPUS]);
