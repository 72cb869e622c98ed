// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/watchdog.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"

/* More than the customary two: one turn of the loop may have to load the scheduler anew. */
#define PINGS_PER_LIMIT 4

struct watchdog watchdog_open(void)
{
	uint64_t limit_us;

	if (sd_watchdog_enabled(0, &limit_us) <= 0)
		return (struct watchdog){ 0 };
	return (struct watchdog){ .gap_ms = (int64_t)(limit_us / 1000 / PINGS_PER_LIMIT) ?: 1 };
}

int watchdog_step(struct watchdog *watchdog, int timeout_ms)
{
	const int64_t now_ms = clock_now_ms();

	if (!watchdog->gap_ms)
		return timeout_ms;
	if (now_ms >= watchdog->due_ms) {
		sd_notify(0, "WATCHDOG=1");
		watchdog->due_ms = now_ms + watchdog->gap_ms;
	}
	return watchdog->due_ms - now_ms < timeout_ms ? (int)(watchdog->due_ms - now_ms)
						      : timeout_ms;
}
