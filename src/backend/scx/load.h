/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads the BPF scheduler for this host, without attaching it. */
#pragma once

#include "backend/backend.h"
#include "sched/state.h"

#include "sched.skel.h"

/* Logs why it cannot. A writer of hints goes on without that role where the kernel lacks it. */
int scx_load(const struct backend_settings *settings, enum hint_role role, struct sched_bpf **ret);

/* Says, for KVMSCHED_DEBUG, how much of the verifier's limit each loaded program took. */
void scx_log_verified(const struct bpf_object *object);

/* Debian 12's bpftool leaves this map out of the skeleton. */
static inline struct bpf_map *scx_ops_map(const struct sched_bpf *skel)
{
	return bpf_object__find_map_by_name(skel->obj, "kvmsched");
}
