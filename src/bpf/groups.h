/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows the cgroup tree by reading the kernel's own task groups, as their tasks run. Older
 * kernels have no callback for quotas, and this serves cgroup v1, v2 and autogroups alike.
 */
#pragma once

#include "bpf/notify.h"
#include "sched/facts.h"
#include "sched/group.h"
#include "sched/quota.h"

/* cgroup.max.depth is unlimited by default. Nobody nests this deep. */
#define MAX_ANCESTORS 1024

static const struct bucket blank_bucket;

INLINE const struct task_group *as_task_group(__u64 address)
{
	return bpf_core_cast((void *)address, struct task_group);
}

/* 0 for the root. */
INLINE __u32 group_id(const struct task_group *tg)
{
	if (!tg->parent)
		return 0;
	if (tg->css.id || !bpf_core_field_exists(tg->autogroup))
		return tg->css.id;
	return MAX_GROUPS + tg->autogroup->id % MAX_AUTOGROUPS;
}

#define SUBSYSTEM(name) bpf_core_enum_value(enum cgroup_subsys_id, name##_cgrp_id)

/* NULL unless the cgroup has that controller itself. */
INLINE const struct cgroup_subsys_state *state_of(const struct cgroup *cgroup, __u32 subsystem)
{
	const struct cgroup_subsys_state *state;

	bpf_probe_read_kernel(&state, sizeof(state),
			      address_of(cgroup) + bpf_core_field_offset(cgroup->subsys) +
				      sizeof(state) * subsystem);
	return state;
}

/* The CPUs of a cgroup's cpuset, as the kernel's tg_cpus() counts them. */
SUBPROG __u32 count_cpuset(__u64 task_group)
{
	const struct cgroup *cgroup = BPF_CORE_READ(as_task_group(task_group), css.cgroup);
	const void *cpuset = NULL;
	__u32 count = 0, n;
	__u64 word;

	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, cpuset_cgrp_id))
		return LAYOUT.nr_cpus;
	bpf_repeat(MAX_ANCESTORS) {
		if (!cgroup || cpuset)
			break;
		cpuset = state_of(cgroup, SUBSYSTEM(cpuset));
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	cpuset = cpuset ? effective_cpus_of(cpuset) : NULL;
	bpf_for(n, 0, cpuset ? (LAYOUT.nr_cpu_ids + 63) / 64 : 0) {
		bpf_probe_read_kernel(&word, sizeof(word), cpuset + sizeof(word) * n);
		count += count_bits(word);
	}
	return count ?: LAYOUT.nr_cpus;
}

INLINE void forget_quota(struct group *group, __u32 id)
{
	group->quota = (struct quota){};
	bpf_map_delete_elem(&buckets, &id);
}

INLINE void update_quota(struct group *group, __u32 id, const struct task_group *tg)
{
	struct quota quota = {};
	struct bucket *bucket;

	if (bpf_core_field_exists(tg->cfs_bandwidth.quota) &&
	    tg->cfs_bandwidth.quota != RUNTIME_INF)
		quota = (struct quota){ tg->cfs_bandwidth.quota, tg->cfs_bandwidth.period,
					tg->cfs_bandwidth.burst };
	if (quota.quota_ns == group->quota.quota_ns && quota.period_ns == group->quota.period_ns &&
	    quota.burst_ns == group->quota.burst_ns)
		return;
	if (!quota.quota_ns) {
		forget_quota(group, id);
		return;
	}
	/* Without memory just now, we will be back. */
	bpf_map_update_elem(&buckets, &id, &blank_bucket, BPF_NOEXIST);
	bucket = env_bucket(id);
	if (!bucket)
		return;
	bucket->cgroup_id = tg->css.cgroup->kn->id;
	bucket_configure(bucket, &quota);
	group->quota = quota;
}

/* Brings a group up to date. @nr_cpus are some task's below it, so its cpuset has no fewer. */
SUBPROG int group_update(struct task *t NONNULL, __u64 task_group, __u32 nr_cpus)
{
	const struct task_group *tg = as_task_group(task_group);
	const __u32 weight = greater(tg->shares >> SCHED_LOAD_SHIFT, 1);
	__u32 id = group_id(tg);
	struct group *group = env_group(id);

	if (!group)
		return 0;
	if (group->serial != tg->css.serial_nr + 1) {
		group_withdraw(group);
		forget_quota(group, id);
		group->parent = group_id(tg->parent);
		group->nr_cpus = LAYOUT.nr_cpus;
		group->serial = tg->css.serial_nr + 1;
	}
	if (group->weight != weight)
		group->weight = weight;
	if (facts_need_cpuset(group, nr_cpus)) {
		nr_cpus = count_cpuset(task_group);
		if (group->nr_cpus != nr_cpus)
			group->nr_cpus = nr_cpus;
	}
	update_quota(group, id, tg);
	t->facts.capped |= !!group->quota.quota_ns;
	t->facts.background |= weight == IDLE_WEIGHT;
	return 0;
}

/* The nearest group that is within the limits. Past them, tasks count as an ancestor's. */
SUBPROG __u64 group_within_limits(__u64 task_group)
{
	__u64 found = task_group, above = task_group;
	__u32 n;

	bpf_for(n, 0, MAX_ANCESTORS) {
		const struct task_group *tg = as_task_group(above);

		if (!tg->parent)
			break;
		above = (__u64)BPF_CORE_READ(tg, parent);
		if (tg->css.id >= MAX_GROUPS)
			found = above;
		else if (n >= MAX_DEPTH && as_task_group(found)->parent)
			found = (__u64)BPF_CORE_READ(as_task_group(found), parent);
	}
	if (found != task_group)
		notify_overflow(OVERFLOW_GROUPS);
	return found;
}

/* Rereads the groups above a task. @task_group must be fresh from it. */
SUBPROG int groups_refresh(struct task *t NONNULL, __u64 task_group, __u32 nr_cpus)
{
	task_group = group_within_limits(task_group);
	t->facts.group = group_id(as_task_group(task_group));
	t->facts.capped = t->facts.limited;
	bpf_repeat(MAX_DEPTH) {
		if (!as_task_group(task_group)->parent)
			break;
		group_update(t, task_group, nr_cpus);
		task_group = (__u64)BPF_CORE_READ(as_task_group(task_group), parent);
	}
	return 0;
}

/* The id of the nearest cgroup from @address up that has a floor, or 0. It needs no controller. */
SUBPROG __u64 find_service(__u64 address)
{
	const struct cgroup *cgroup = (void *)address;

	bpf_repeat(MAX_DEPTH) {
		const __u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (!id || env_service_floor(id))
			return id;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return 0;
}
