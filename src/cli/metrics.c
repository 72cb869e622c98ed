// SPDX-License-Identifier: GPL-2.0-only
#include "report/metrics.h"

#include <poll.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/signals.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"
#include "daemon/client.h"
#include "daemon/exporter.h"

#define DAEMON_TIMEOUT_MS 1000

/* Without a daemon's answer, the metrics say that it is down. */
static int ask_daemon(void *state_dir, struct snapshot *snapshot)
{
	client_query(state_dir, DAEMON_TIMEOUT_MS, snapshot);
	return 0;
}

static int serve(const struct arguments *args)
{
	AUTO_CLOSE int signal_fd = signals_catch((int[]){ 0 });
	AUTO(exporter_close)
	struct exporter exporter = { .source = { args->root, ask_daemon,
						 (void *)args->state_dir } };
	int err = signal_fd < 0 ? signal_fd : exporter_listen(&exporter, &args->listen);

	if (err)
		return err;
	sd_notify(0, "READY=1");
	while (poll(&(struct pollfd){ .fd = signal_fd, .events = POLLIN }, 1, -1) <= 0)
		continue;
	return 0;
}

int command_metrics(const struct arguments *args)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	AUTO(namer_free) struct namer namer = { .skips_tags = true };

	if (args->listen.text[0])
		return serve(args);
	return observe_host(args, &namer, false, &snapshot)
		       ?: output_text(report_metrics(&snapshot));
}
