/* SPDX-License-Identifier: GPL-2.0-only */
/* Enforces cpu.max: meters running tasks, and parks them while a bucket on their path is closed. */
#pragma once

#include "bpf/alarm.h"
#include "bpf/queue.h"

struct meter {
	struct quota_record record; /* first, for the daemon */
	struct bpf_spin_lock lock;
	__u64 running_on[BITMAP_WORDS(MAX_CPUS)];
};

MAP(meters, HASH, __u32, struct meter, MAX_GROUPS, BPF_F_NO_PREALLOC);

static const __u64 blank_meter[sizeof(struct meter) / 8];

/* Returns false, to be tried again, if there is no memory just now. */
SUBPROG bool meter_configure(__u32 id, const struct quota *quota __arg_nonnull, __u64 cgroup_id,
			     __u64 now)
{
	struct meter *meter;

	bpf_map_update_elem(&meters, &id, blank_meter, BPF_NOEXIST);
	meter = bpf_map_lookup_elem(&meters, &id);
	if (!meter)
		return false;
	bpf_spin_lock(&meter->lock);
	meter->record.cgroup_id = cgroup_id;
	bucket_configure(&meter->record.bucket, quota, now);
	bpf_spin_unlock(&meter->lock);
	return true;
}

/* Wakes the CPUs that drain a bucket at the given time: all of them, or the first alone. */
INLINE void meter_alert(struct meter *meter, bool all, __u64 at, __u64 now)
{
	__u32 cpu;

	bpf_for(cpu, 0, settings.nr_cpu_ids) {
		if (!(*cpu_word(meter->running_on, cpu) & bitmap_bit(cpu)))
			continue;
		if (!all) {
			alarm_by(cpu, at, now);
			break;
		}
		reconsider(cpu);
	}
}

/* A CPU starts or stops draining a group's bucket. */
SUBPROG int meter_switch(__u32 id, __u32 cpu, bool on, __s64 unmetered_ns, __u64 now)
{
	struct meter *meter = bpf_map_lookup_elem(&meters, &id);
	struct group *group = group_of(id);
	struct bucket *bucket;
	__u64 empty_at, *word;
	bool has_closed;

	if (!meter || !group)
		return 0;
	bucket = &meter->record.bucket;
	word = cpu_word(meter->running_on, cpu);

	bpf_spin_lock(&meter->lock);
	bucket->level_ns -= unmetered_ns;
	has_closed = bucket_advance(bucket, now);
	if (!(*word & bitmap_bit(cpu)) == on) {
		*word ^= bitmap_bit(cpu);
		bucket->nr_running += on ? 1 : -1;
	}
	empty_at = bucket->nr_running ? bucket_empty_at(bucket, now) : QUOTA_NEVER;
	group->closed_until = group->quota.quota_ns ? bucket->closed_until : 0;
	bpf_spin_unlock(&meter->lock);

	if (has_closed)
		meter_alert(meter, true, now, now);
	else if (excess(empty_at, now) > TURN_NS + settings.tick_ns)
		return 0; /* A turn ends before then. */
	else if (on)
		alarm_by(cpu, empty_at, now);
	else /* The others set their alarms before this task took its part. */
		meter_alert(meter, false, empty_at, now);
	return 0;
}

/*
 * Meters go by the clock. unmetered_ns makes them agree with cpu.stat, which includes the switch
 * and may leave out interrupts.
 */
SUBPROG int meters_switch(struct task *t __arg_nonnull, __u32 cpu, bool on, __s64 unmetered_ns,
			  __u64 now)
{
	__u32 levels = on ? t->capped : t->metered, level;

	t->metered = on ? levels : 0;
	bpf_for(level, 0, MAX_DEPTH) {
		if (!(levels >> level))
			break;
		if (levels >> level & 1)
			meter_switch(t->self.claim.path[bounded(level, MAX_DEPTH)], cpu, on,
				     unmetered_ns, now);
	}
	return 0;
}

SUBPROG __u64 path_closed_until(const struct task *t __arg_nonnull)
{
	__u64 closed_until = 0;
	__u32 level;

	bpf_for(level, 0, MAX_DEPTH) {
		struct group *group = group_of(t->self.claim.path[bounded(level, MAX_DEPTH)]);

		if (!(t->capped >> level) || !group)
			break;
		closed_until = greater(closed_until, group->closed_until);
	}
	return closed_until;
}

/* 0 if the task may run. */
INLINE __u64 parks_until(const struct task *t, __u64 now)
{
	if (!t->capped || t->dying)
		return 0;
	return quota_parks_until(path_closed_until(t),
				 t->state == TASK_RUNNING ? now : t->off_cpu_since, now);
}

INLINE void unpark_by(struct cpu *c, __u64 at)
{
	if (!c->unpark_at || at < c->unpark_at)
		c->unpark_at = at;
}

/* The caller then puts the task in the parked queue, with until as its key. */
INLINE void park(struct task *t, __u32 cpu, __u64 until, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	task_set_state(t, TASK_PARKED, now);
	if (c)
		unpark_by(c, until);
}
