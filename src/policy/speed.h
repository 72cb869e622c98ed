/* SPDX-License-Identifier: GPL-2.0-only */
/* Clock speed. Under sched_ext, schedutil knows only the target that the scheduler sets. */
#pragma once

#include "policy/turn.h"

#define SPEED_FULL 1024
#define SPEED_EVERY_NS (TURN_NS * 3 / 4)
/* About as long as the default scheduler remembers a CPU's load. */
#define SPEED_MEMORY_NS (32 * MSEC)

/* The part of the time that a CPU is busy, in 1024ths. It rises at once, and fades. */
POLICY __u32 speed_load(__u32 load, __u64 busy_ns, __u64 elapsed_ns)
{
	__u64 latest = lesser(busy_ns * SPEED_FULL / greater(elapsed_ns, 1), SPEED_FULL);

	if (latest >= load)
		return latest;
	return load - (load - latest) * lesser(elapsed_ns, SPEED_MEMORY_NS) / SPEED_MEMORY_NS;
}

/*
 * The work done, as a part of what the host's fastest CPU could do; schedutil adds headroom. How
 * much a saturated CPU lacks is unknown. clock and capacity are in 1024ths as well.
 */
POLICY __u32 speed_target(__u32 load, __u32 clock, __u32 capacity)
{
	if (load >= SPEED_FULL * 7 / 8)
		return SPEED_FULL;
	return lesser((__u64)load * clock * capacity / SPEED_FULL / SPEED_FULL, SPEED_FULL);
}
