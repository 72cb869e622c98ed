/* SPDX-License-Identifier: GPL-2.0-only */
/* The threads behind a team of the policy, for the length of one look. */
#pragma once

#include "backend/affinity/steering_state.h"

struct crew {
	struct steering *steering;
	const struct roster_vm *vm;
	struct career *career;
	struct watched **threads; /* the busy ones first */
	size_t nr_threads;
	struct team team; /* a member for each busy thread, once there is need */
};

/* These two return 0 or -ENOMEM. */
int crew_gather(struct crew *crew, struct steering *steering, struct roster_vm *vm);
int crew_make_team(struct crew *crew);
void crew_free(struct crew *crew);

/* Whether the masks are as we left them. A thread whose mask someone has changed is ceded. */
bool crew_is_intact(struct crew *crew, bool check_cpusets);

/* Stages a partition, or in a dry run prints the first. Gives 1, 0 if none fits, or an error. */
int crew_narrow(struct crew *crew);
void crew_release(struct crew *crew);

/* Moves the threads back to where they were, as wider masks would not. 0 or a negative errno. */
int crew_retreat(struct crew *crew);

/* The same for one that crowds a CPU: the kernel would leave it there. */
int crew_give_way(struct crew *crew);

struct crew_label {
	char text[VM_NAME_SIZE + 64];
};

struct crew_label crew_label(const struct crew *crew);
