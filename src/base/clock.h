/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_now_ms(void)
{
	return clock_now_ns() / 1000000;
}

/* A timeout for poll(), which would take a negative one as no limit. */
static inline int clock_ms_until(int64_t deadline_ms)
{
	int64_t left_ms = deadline_ms - clock_now_ms();

	return left_ms > 0 ? (int)left_ms : 0;
}

static inline struct timespec clock_in_ms(int ms)
{
	const int64_t at_ns = clock_now_ns() + ms * 1000000LL;

	return (struct timespec){ at_ns / 1000000000, at_ns % 1000000000 };
}
