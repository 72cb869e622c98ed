/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the frequency governor how busy each CPU is. */
#pragma once

#include "bpf/alarm.h"
#include "policy/speed.h"

/* On the CPU itself, each time that it chooses. */
SUBPROG int speed_update(__u32 cpu, bool will_idle, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (!c)
		return 0;
	if (excess(now, c->load_at) >= SPEED_EVERY_NS) {
		c->load = speed_load(c->load, c->busy_ns, now - c->load_at);
		c->load_at = now;
		c->busy_ns = 0;
		scx_bpf_cpuperf_set((__s32)cpu,
				    speed_target(c->load, scx_bpf_cpuperf_cur((__s32)cpu),
						 scx_bpf_cpuperf_cap((__s32)cpu)));
	}
	/* An idle CPU's last target would hold up the others that share its clock. */
	if (will_idle && c->load > SPEED_FULL / 8)
		alarm_by(cpu, now + SPEED_MEMORY_NS, now);
	return 0;
}
