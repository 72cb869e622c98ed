/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backend/backend.h"

struct daemon_settings {
	const char *root; /* of /proc and /sys: "/" on a real host */
	const char *state_dir;
	const struct backend_ops *backend;
	unsigned int mechanisms;     /* MECHANISM_BIT() of each that is on */
	const char *const *vm_globs; /* with none, the mechanisms apply to every VM */
	size_t nr_vm_globs;
	bool allow_core_sched;
};
