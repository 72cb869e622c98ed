/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the tags of some VMs in a chore, since their files may keep a reader waiting. */
#pragma once

#include "base/chore.h"
#include "host/tags.h"

struct tagging {
	int root_fd;
	struct tagged {
		struct tags_query query;
		struct tags tags;
		int err; /* see tags_read() */
	} *vms;
	size_t nr_vms;
};

/* @vms comes from malloc(), and is taken. The chore's result is a struct tagging. May give NULL. */
struct chore *tagging_start(const char *root, struct tagged *vms, size_t nr_vms);
