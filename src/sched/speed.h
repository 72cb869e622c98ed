/* SPDX-License-Identifier: GPL-2.0-only */
/* Clock speed. Under sched_ext, schedutil knows only the target that the scheduler sets. */
#pragma once

#include "sched/timers.h"

/* About as long as the default scheduler remembers a CPU's load. */
#define SPEED_MEMORY_NS (32 * MSEC)

/* The part of the time that a CPU is busy. It rises at once, and fades. */
INLINE __u32 speed_load(__u32 load, __u64 busy_ns, __u64 elapsed_ns)
{
	__u64 latest = lesser(busy_ns * ONE / greater(elapsed_ns, 1), ONE);

	if (latest >= load)
		return latest;
	return load - (load - latest) * lesser(elapsed_ns, SPEED_MEMORY_NS) / SPEED_MEMORY_NS;
}

/* On the CPU itself, each time that it chooses. How much a saturated CPU lacks is unknown. */
SUBPROG int speed_update(__u32 cpu, bool will_idle, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	if (excess(now, c->speed_at) >= SLOT_NS * 3 / 4) {
		c->speed_load = speed_load(c->speed_load, c->busy_ns, now - c->speed_at);
		c->speed_at = now;
		c->busy_ns = 0;
		env_set_speed(cpu, c->speed_load >= ONE * 7 / 8
					   ? ONE
					   : lesser(c->speed_load * env_speed(cpu) / ONE, ONE));
	}
	/* An idle CPU's last target would hold up the others that share its clock. */
	if (will_idle && c->speed_load > ONE / 8)
		choose_again_by(cpu, now + SPEED_MEMORY_NS, now);
	return 0;
}
