// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <poll.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/errand.h"
#include "base/log.h"
#include "base/signals.h"
#include "cli/commands.h"
#include "cli/watch.h"

#define DEFAULT_INTERVAL_MS 15000
/* Looks at threads in each second, between the snapshots. */
#define BUDGET_PER_S 60

int command_record(const struct arguments *args)
{
	const unsigned int interval_ms = args->interval_ms ?: DEFAULT_INTERVAL_MS;
	const struct retention retention = { args->keep_s ?: HISTORY_DEFAULT_KEEP_S,
					     (uint64_t)(args->max_mib ?: HISTORY_DEFAULT_MIB)
						     << 20 };
	AUTO(watch_free)
	struct watch watch = { .args = args,
			       .interval_ms = interval_ms,
			       .budget = BUDGET_PER_S * interval_ms / 1000,
			       .with_neighbours = true };
	AUTO(history_close) struct history history = { 0 };
	/* A file that outgrows its limit is then a full disk like any other. */
	AUTO_CLOSE int signal_fd =
		signal(SIGXFSZ, SIG_IGN) == SIG_ERR ? -errno : signals_catch((int[]){ 0 });
	struct pollfd signals = { .fd = signal_fd, .events = POLLIN };
	int err = signal_fd < 0
			  ? signal_fd
			  : history_open_to_record(&history, args->history ?: HISTORY_DEFAULT_PATH);

	errand_set_patience(ERRAND_OBSERVER_PATIENCE_MS);
	err = err ?: watch_start(&watch);
	if (err)
		return err;
	log_info("recording in %s every %g s", history.path, interval_ms / 1000.0);
	sd_notify(0, "READY=1");
	history_catch_up(&history);
	while (err >= 0 &&
	       poll(&signals, 1,
		    history.is_catching_up ? 0 : clock_ms_until(watch_due_ms(&watch))) <= 0) {
		err = watch_step(&watch);
		if (err > 0)
			err = history_add(&history, &watch.snapshot, time(NULL), retention);
		if (err >= 0 && history.is_catching_up)
			history_catch_up(&history);
	}
	return err < 0 ? err : 0;
}
