/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells systemd that the daemon's loop still turns, if the unit has WatchdogSec=. */
#pragma once

#include <stdint.h>

struct watchdog {
	int64_t gap_ms; /* 0 if nobody watches */
	int64_t due_ms;
};

struct watchdog watchdog_open(void);

/* Pings if it is time to. Returns the loop's next timeout, shortened to keep up the pings. */
int watchdog_step(struct watchdog *watchdog, int timeout_ms);
