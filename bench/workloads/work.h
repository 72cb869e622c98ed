/* SPDX-License-Identifier: GPL-2.0-only */
/* Computing. In lockstep it is burnt, which costs the emulator next to nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lab/lockstep/burn.h"

/* Returns what is left of @ns. */
static inline uint64_t burn(uint64_t ns)
{
#ifdef __x86_64__
	__asm__ volatile("pause" : "+c"(ns) : "a"(BURN_MAGIC));
#endif
	return ns;
}

static inline bool can_burn(void)
{
	static _Atomic int answer = -1;

	/* An interrupt may end a burn before it has begun. */
	if (answer < 0)
		answer = burn(burn(burn(burn(1)))) == 0;
	return answer;
}

/* In lockstep an amount is a nanosecond. Elsewhere it is a step that no compiler can shorten. */
static inline void do_work(uint64_t amount)
{
	uint64_t x = 1;

	while (amount && can_burn())
		amount = burn(amount);
	while (amount--) {
		x = x * 6364136223846793005ULL + 1;
		__asm__ volatile("" : "+r"(x));
	}
}
