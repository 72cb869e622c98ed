// SPDX-License-Identifier: GPL-2.0-only
/* A signal alone could not tell systemd, or an operator, that the file was refused. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "daemon/client.h"

/* A change of the mechanisms loads the scheduler anew, and the daemon answers only after that. */
#define PATIENCE_MS 30000
#define PAUSE_US 50000

static int ask(const char *state_dir, int64_t deadline_ms, struct daemon_state *ret)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	const int err = client_query(state_dir, clock_ms_until(deadline_ms), &snapshot);

	if (err == -ENOENT)
		log_error("no daemon runs in %s", state_dir);
	else if (err)
		log_error("the daemon in %s does not answer: %s", state_dir, strerror(-err));
	*ret = snapshot.daemon;
	return err;
}

int command_reload(const struct arguments *args)
{
	const int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
	struct daemon_state before, after;
	int err = ask(args->state_dir, deadline_ms, &before);

	if (err)
		return err;
	/* A daemon in a container knows only its pid there. */
	before.pid = client_peer(args->state_dir);
	if (before.pid <= 0 || kill(before.pid, SIGHUP)) {
		log_error("cannot signal the daemon: %s",
			  before.pid <= 0 ? "it is in another pid namespace" : strerror(errno));
		return -EPERM;
	}
	do {
		usleep(PAUSE_US);
		err = ask(args->state_dir, deadline_ms, &after);
	} while (!err && after.config_reads == before.config_reads);
	if (err || !after.config_error[0])
		return err;
	log_error("%s", after.config_error);
	log_error("the old settings stay in force");
	return EXIT_USAGE;
}
