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
	struct cpu_own *own = &env_cpu(cpu)->own;

	if (excess(now, own->speed_at) >= SLOT_NS * 3 / 4) {
		own->speed_load = speed_load(own->speed_load, own->busy_ns, now - own->speed_at);
		own->speed_at = now;
		own->busy_ns = 0;
		env_set_speed(cpu, own->speed_load >= ONE * 7 / 8
					   ? ONE
					   : lesser(own->speed_load * env_speed(cpu) / ONE, ONE));
	}
	/* An idle CPU's last target would hold up the others that share its clock. */
	if (will_idle && own->speed_load > ONE / 8)
		timer_choose_by(cpu, now + SPEED_MEMORY_NS, now);
	return 0;
}
