// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/daemon.h"

#include <errno.h>
#include <poll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "daemon/lasting.h"
#include "daemon/loop.h"
#include "daemon/preflight.h"
#include "daemon/state_dir.h"
#include "daemon/supervisor.h"
#include "stats/names.h"

static int check_host(const struct daemon_settings *settings)
{
	const struct backend_ops *backend = settings->backend;

	if (settings->backend_reason)
		log_info("choosing the %s backend: %s", backend->name, settings->backend_reason);
	if (!preflight_allows(settings))
		return -ECANCELED;
	if (backend->by_affinity)
		log_info("it lacks the mechanisms %s and the classes of VMs, which need sched_ext",
			 mechanism_list(ALL_MECHANISMS & ~backend->mechanisms).text);
	else if (settings->vms.nr)
		log_info("--vm confines only the VM mechanisms: all tasks are still taken");
	return 0;
}

int daemon_run_claimed(struct daemon_settings *settings)
{
	int err;

	lasting_prepare(settings);
	err = loop_run(settings);
	/* A backend that could not give everything back has said why, and left its journal. */
	return err ?: backend_recover(settings->root, settings->state_dir);
}

static int lock_and_recover(const char *root, const char *state_dir)
{
	AUTO_CLOSE int lock_fd = state_dir_lock(state_dir);

	return lock_fd < 0 ? lock_fd : (backend_recover(root, state_dir) ?: TAKE_FD(lock_fd));
}

int daemon_restore(const char *root, const char *state_dir)
{
	AUTO_CLOSE int lock_fd = -1;

	if (!backend_needs_recovery(state_dir))
		return 0;
	lock_fd = lock_and_recover(root, state_dir);
	return lock_fd < 0 ? lock_fd : 0;
}

int daemon_claim(const struct daemon_settings *settings)
{
	int err = check_host(settings);

	if (!err)
		return lock_and_recover(settings->root, settings->state_dir);
	/* A start that is refused must not leave threads narrowed with nobody to watch them. */
	daemon_restore(settings->root, settings->state_dir);
	return err;
}

int daemon_run(struct daemon_settings *settings)
{
	AUTO_CLOSE int lock_fd = daemon_claim(settings);
	int err = lock_fd < 0 ? lock_fd : daemon_run_claimed(settings);

	if (!err)
		log_info("stopped; %s", settings->backend->by_affinity
						? "every thread has its own CPUs again"
						: "the kernel's default scheduler has taken over");
	return err;
}

static int rehearse(const struct daemon_settings *settings, unsigned int duration_ms)
{
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	AUTO_CLOSE int signal_fd = signals_catch((int[]){ 0 });
	int err =
		signal_fd < 0 ? signal_fd : supervisor_start(&supervisor, settings, clock_now_ms());
	const int64_t end_ms = clock_now_ms() + duration_ms;

	while (!err && clock_ms_until(end_ms)) {
		struct pollfd fds[] = { { .fd = signal_fd, .events = POLLIN },
					{ .fd = supervisor_fd(&supervisor), .events = POLLIN } };

		poll(fds, 2, clock_ms_until(end_ms));
		if (fds[0].revents) {
			duration_ms -= clock_ms_until(end_ms);
			break;
		}
		err = supervisor_step(&supervisor, clock_now_ms());
	}
	err = err ?: supervisor_describe(&supervisor, &snapshot);
	if (!err && !snapshot.sched.affinity.nr_changes)
		log_info(
			"dry run: would change nothing; in %g s, it found nothing to improve among "
			"%zu VM%s",
			duration_ms / 1000.0, snapshot.sched.nr_vms,
			snapshot.sched.nr_vms == 1 ? "" : "s");
	return err;
}

int daemon_dry_run(const struct daemon_settings *settings, unsigned int duration_ms)
{
	int err = check_host(settings);

	if (err)
		return err;
	log_info("dry run: would load the %s backend; mechanisms: %s", settings->backend->name,
		 mechanism_list(settings_mechanisms(settings)).text);
	if (backend_needs_recovery(settings->state_dir))
		log_info("dry run: %s has a journal; unless its daemon still runs, would first "
			 "restore what it lists",
			 settings->state_dir);
	return settings->backend->by_affinity ? rehearse(settings, duration_ms) : 0;
}
