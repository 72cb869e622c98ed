// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/daemon.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/preflight.h"
#include "daemon/server.h"
#include "daemon/state_dir.h"
#include "daemon/supervisor.h"
#include "report/json.h"
#include "stats/names.h"

enum {
	POLL_SIGNALS,
	POLL_BACKEND,
	POLL_SERVER,
	NR_POLL_FDS = POLL_SERVER + SERVER_NR_FDS,
};

static int log_errno(const char *action)
{
	int err = -errno;

	log_error("cannot %s: %s", action, strerror(-err));
	return err;
}

static int catch_signals(void)
{
	sigset_t signals;
	int fd;

	/* Losing the reader of the log is no reason to give up the host. */
	signal(SIGPIPE, SIG_IGN);

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return fd < 0 ? log_errno("catch signals") : fd;
}

static char *render_document(void *supervisor)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	return supervisor_describe(supervisor, &snapshot) ? NULL : report_daemon_json(&snapshot);
}

static int serve(int signal_fd, struct supervisor *supervisor, struct server *server)
{
	for (;;) {
		struct pollfd fds[NR_POLL_FDS] = {
			[POLL_SIGNALS] = { .fd = signal_fd, .events = POLLIN },
			[POLL_BACKEND] = { .fd = supervisor_fd(supervisor), .events = POLLIN },
		};
		int64_t now_ms;

		server_fill_pollfds(server, &fds[POLL_SERVER]);
		if (poll(fds, NR_POLL_FDS, clock_ms_until(supervisor->due_ms)) < 0 &&
		    errno != EINTR)
			return log_errno("wait for events");
		if (fds[POLL_SIGNALS].revents)
			return 0;

		now_ms = clock_now_ms();
		if (fds[POLL_BACKEND].revents || now_ms >= supervisor->due_ms) {
			int err = supervisor_step(supervisor, now_ms);

			if (err)
				return err;
		}
		server_step(server, &fds[POLL_SERVER], clock_now_ms());
	}
}

static int check_host(const struct daemon_settings *settings)
{
	if (!preflight_passes(settings->root, settings->allow_core_sched))
		return -ECANCELED;
	if (settings->nr_vm_globs)
		log_info("--vm confines only the VM mechanisms: all tasks are still taken");
	return 0;
}

/* Takes the host once the directory is ours, and gives it back before the directory. */
static int run_locked(const struct daemon_settings *settings)
{
	AUTO_CLOSE int signal_fd = catch_signals();
	AUTO(server_close) struct server server = { 0 };
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };
	int err;

	if (signal_fd < 0)
		return signal_fd;
	err = server_open(&server, settings->state_dir, render_document, &supervisor);
	if (err) {
		log_error("cannot create a socket in %s: %s", settings->state_dir, strerror(-err));
		return err;
	}
	err = supervisor_start(&supervisor, settings, clock_now_ms());
	if (err)
		return err;

	sd_notify(0, "READY=1");
	err = serve(signal_fd, &supervisor, &server);
	sd_notify(0, "STOPPING=1");
	return err;
}

int daemon_run(const struct daemon_settings *settings)
{
	AUTO_CLOSE int lock_fd = -1;
	int err = check_host(settings);

	if (err)
		return err;
	lock_fd = state_dir_lock(settings->state_dir);
	if (lock_fd < 0)
		return lock_fd;
	err = run_locked(settings);
	if (!err)
		log_info("stopped; the kernel's default scheduler has taken over");
	return err;
}

int daemon_dry_run(const struct daemon_settings *settings)
{
	int err = check_host(settings);

	if (!err)
		log_info("dry run: would load the %s backend; mechanisms: %s",
			 settings->backend->name, mechanism_list(settings->mechanisms).text);
	return err;
}
