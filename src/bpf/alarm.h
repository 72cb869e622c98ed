/* SPDX-License-Identifier: GPL-2.0-only */
/* A timer for each CPU that makes it choose again between ticks, or while it is idle. */
#pragma once

#include "bpf/queue.h"

struct alarm {
	struct bpf_timer timer;
};

MAP(alarms, ARRAY, __u32, struct alarm, MAX_CPUS, 0);

/* Alarms are never cancelled: one that rings in vain costs less than reprogramming the timer. */
SUBPROG int alarm_by(__u32 cpu, __u64 at, __u64 now)
{
	struct cpu *c = cpu_of(cpu);
	struct alarm *alarm;

	/* One that is a tick late has been lost, as with a CPU that went offline. */
	if (!c || (c->alarm_at + settings.tick_ns > now && c->alarm_at <= at))
		return 0;
	alarm = bpf_map_lookup_elem(&alarms, &cpu);
	c->alarm_at = at;
	if (!alarm || bpf_timer_start(&alarm->timer, at, BPF_F_TIMER_ABS | BPF_F_TIMER_CPU_PIN))
		c->alarm_at = 0;
	return 0;
}

/*
 * A CPU that a real-time task has taken chooses nothing. If it has let one ring pass, another must
 * unpark its tasks.
 */
INLINE void alarm_check_parked(struct cpu *c, __u32 cpu, __u64 now)
{
	__u64 unpark_at = READ_ONCE(c->unpark_at);

	if (!unpark_at || scx_bpf_dsq_nr_queued(parked_queue(cpu)) <= 0)
		return;
	if (c->rang_for == unpark_at && settings.nr_cpus > 1) {
		__u32 helper = nearby_cpu(cpu, 1 + bpf_get_prandom_u32() % (settings.nr_cpus - 1));
		struct cpu *other = cpu_of(helper);

		if (other)
			other->unparks_for = cpu + 1;
		reconsider(helper);
	}
	if (now >= unpark_at)
		c->rang_for = unpark_at;
	alarm_by(cpu, now < unpark_at ? unpark_at : now + 2 * TURN_NS, now);
}

static int alarm_ring(void *map, __u32 *cpu, struct alarm *alarm)
{
	struct cpu *c = cpu_of(*cpu);

	if (!c)
		return 0;
	c->alarm_at = 0;
	alarm_check_parked(c, *cpu, bpf_ktime_get_ns());
	reconsider(*cpu);
	return 0;
}

INLINE int alarm_init(__u32 cpu)
{
	struct alarm *alarm = bpf_map_lookup_elem(&alarms, &cpu);

	if (!alarm)
		return -E2BIG;
	return (int)(bpf_timer_init(&alarm->timer, &alarms, CLOCK_MONOTONIC)
			     ?: bpf_timer_set_callback(&alarm->timer, alarm_ring));
}
