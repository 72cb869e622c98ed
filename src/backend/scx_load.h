/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads the BPF scheduler for this host, without attaching it. */
#pragma once

#include "backend/backend.h"
#include "policy/records.h"

#include "sched.skel.h"

/* Logs why it cannot. */
int scx_load(const struct backend_settings *settings, struct sched_bpf **ret);

/* Debian 12's bpftool leaves this map out of the skeleton. */
static inline struct bpf_map *scx_ops_map(const struct sched_bpf *skel)
{
	return bpf_object__find_map_by_name(skel->obj, "kvmsched");
}
