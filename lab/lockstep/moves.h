/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The price of moving a vCPU, for both the emulator and the simulator. docs/lab.md states the
 * model. A vCPU's debt is the time that it has yet to lose to cold caches.
 */
#pragma once

#include <stdint.h>

/* From the CPU on which a vCPU last ran to the one on which it runs now. */
/*
 * With this in RAX, a PAUSE of the emulated host sets RCX to the nanoseconds of work that all vCPUs
 * have lost to moves. Anywhere but in lockstep, RCX stays as it was.
 */
#define MOVE_LOSS_MAGIC 0x4d4f56454c4f5353ULL

enum move_distance {
	MOVE_NONE,	  /* the same CPU, which has run no other vCPU since */
	MOVE_SAME_CORE,	  /* the same CPU after another vCPU, or an SMT sibling */
	MOVE_SAME_CACHE,  /* another core of the same last-level cache */
	MOVE_OTHER_CACHE, /* another cache of the same node */
	MOVE_OTHER_NODE,
	NR_MOVE_DISTANCES,
};

static inline uint64_t move_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/*
 * The debt after a move, with the prices scaled by @permille. Debts do not add up, because the data
 * that the vCPU has yet to fetch is the same.
 */
static inline uint64_t move_debt_ns(uint64_t debt_ns, enum move_distance distance,
				    uint64_t permille)
{
	static const uint64_t price_us[NR_MOVE_DISTANCES] = {
		[MOVE_SAME_CORE] = 10,
		[MOVE_SAME_CACHE] = 50,
		[MOVE_OTHER_CACHE] = 150,
		[MOVE_OTHER_NODE] = 300,
	};
	const uint64_t price_ns = price_us[distance] * permille;

	return price_ns > debt_ns ? price_ns : debt_ns;
}

/* What a vCPU at half speed loses, and so pays off, while it gets @work_ns of work done. */
static inline uint64_t move_loss_in_work(uint64_t debt_ns, uint64_t work_ns)
{
	return move_min(debt_ns, work_ns);
}

/* The same while it runs for @run_ns. The rest of that time is work. */
static inline uint64_t move_loss_in_run(uint64_t debt_ns, uint64_t run_ns)
{
	return move_min(debt_ns, run_ns / 2);
}
