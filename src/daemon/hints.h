/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds each VM's hint file, and hands its page to the backend. */
#pragma once

#include <time.h>

#include "hint/file.h"

struct vm_hint {
	struct hint_file file;
	int result; /* 1 while it is served, or the errno that was last logged */
};

struct hints_state {
	bool has_dir;
	int dir_fd;		    /* open during an update, if has_dir */
	struct timespec changed_at; /* of the directory */
};

extern const struct vm_feature hints_feature;
