/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a task stands to its VM's memory. The daemon finds out which node holds that. */
#pragma once

#include "bpf/state.h"
#include "policy/home.h"

MAP(home_of_pid, HASH, __u32, struct range, MAX_VMS, BPF_F_NO_PREALLOC);

INLINE struct range home_of(__u32 pid)
{
	struct range *home = settings.has_nodes ? bpf_map_lookup_elem(&home_of_pid, &pid) : NULL;

	return home ? *home : (struct range){};
}

INLINE bool is_away(const struct task *t, __u32 cpu)
{
	return settings.has_nodes && home_is_elsewhere(t->home, place_of(cpu).rank);
}

INLINE __u32 home_cpu(const struct task *t)
{
	return settings.cpu_of_rank[bounded(home_rank(t->home, t->self.claim.tid), MAX_CPUS)];
}

INLINE enum distance distance_for(const struct task *t, __u32 to, enum distance distance)
{
	if (!settings.has_nodes)
		return distance;
	return home_distance(t->home, place_of(t->seat).rank, place_of(to).rank, distance);
}
