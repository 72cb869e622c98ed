/* SPDX-License-Identifier: GPL-2.0-only */
/* A timer for each CPU that makes it choose again between ticks, or while it is idle. */
#pragma once

#include "bpf/state.h"

struct alarm {
	struct bpf_timer timer;
};

MAP(alarms, ARRAY, __u32, struct alarm, MAX_CPUS, 0);

static int alarm_ring(void *map, __u32 *cpu, struct alarm *alarm)
{
	struct cpu *c = cpu_of(*cpu);

	if (c)
		c->alarm_at = 0;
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
