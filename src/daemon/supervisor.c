// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/preflight.h"
#include "daemon/terms.h"
#include "host/boot.h"
#include "host/kernel.h"
#include "stats/names.h"

#define TICK_MS 1000
#define FIRST_BACKOFF_MS 500
#define MAX_FAILURES 5
/* Well over the 30 s that the kernel's watchdog may take to notice each stall. */
#define QUICK_SUCCESSION_MS 120000
/*
 * A load takes about a second of CPU time, and any user can end one with a cookie. After so many
 * brief loads in a row, each further one waits twice as long, up to the time that counts as brief.
 */
#define FREE_BRIEF_LOADS 10
#define BRIEF_LOAD_MS 16000

/* The backend fixes all of this at its load, so that what is off costs nothing. */
static struct backend_settings wanted_settings(const struct daemon_settings *settings)
{
	struct backend_settings wanted = {
		.state_dir = settings->state_dir,
		.mechanisms = settings_mechanisms(settings),
		.terms = terms_usual(settings),
		.root = settings->root,
		.dry_run = settings->dry_run,
	};

	if (!settings->backend->by_affinity) {
		wanted.share_by = settings->config.share_by ?: kernel_share_rule(settings->root);
		wanted.guard = hazard_guard(settings->root, NULL);
		wanted.hides_ipis = kernel_hides_ipis(settings->root);
	}
	return wanted;
}

/* Why the backend has to be loaded anew, or NULL. */
static const char *what_has_changed(const struct supervisor *supervisor)
{
	const struct backend_settings wanted = wanted_settings(supervisor->settings);
	const struct backend_settings *loaded = &supervisor->loaded;

	if (wanted.mechanisms != loaded->mechanisms)
		return "the mechanisms have changed";
	if (wanted.share_by != loaded->share_by)
		return "the rule for shares has changed";
	if (wanted.guard != loaded->guard)
		return "the guard against core scheduling has to change";
	return wanted.hides_ipis != loaded->hides_ipis ? "IPI virtualisation has changed" : NULL;
}

static void await_cookies(struct supervisor *supervisor, int64_t now_ms)
{
	if (supervisor->state.awaits != AWAITS_COOKIES)
		log_warning(
			"the default scheduler runs until the last core scheduling cookie has "
			"gone: under sched_ext, one hangs this kernel; Linux 7.2.4 has the fix");
	supervisor->state.awaits = AWAITS_COOKIES;
	if (supervisor->due_ms < now_ms + TICK_MS)
		supervisor->due_ms = now_ms + TICK_MS;
}

/* It also succeeds if the backend has to wait for cookies. */
static int load(struct supervisor *supervisor, int64_t now_ms)
{
	const struct daemon_settings *settings = supervisor->settings;
	int err;

	supervisor->loaded = wanted_settings(settings);
	supervisor->loaded_ms = now_ms;
	supervisor->state.share_by = supervisor->loaded.share_by;
	err = settings->backend->start(&supervisor->loaded, &supervisor->backend);
	if (err == -EAGAIN) {
		await_cookies(supervisor, now_ms);
		/* Only a whole load sees a task that was stopped while it asked for one. */
		if (!settings->backend->sees_cookies())
			supervisor->due_ms += 4 * TICK_MS;
		return 0;
	}
	supervisor->state.awaits = AWAITS_NOTHING;
	if (err)
		return err;
	if (settings->backend->lacks)
		supervisor->state.lacks |= settings->backend->lacks(supervisor->backend);
	supervisor->state.mechanisms = supervisor->loaded.mechanisms & ~supervisor->state.lacks;
	supervisor->vms = (struct vm_table){ .settings = settings,
					     .backend = supervisor->backend,
					     .mechanisms = supervisor->state.mechanisms };
	vm_table_update(&supervisor->vms, now_ms);
	supervisor->due_ms = now_ms + TICK_MS;
	if (!settings->dry_run)
		log_info("scheduling with the %s backend; mechanisms: %s", settings->backend->name,
			 mechanism_list(supervisor->state.mechanisms).text);
	return 0;
}

static int back_off(struct supervisor *supervisor, int64_t now_ms)
{
	int delay_ms;

	if (now_ms - supervisor->last_failure_ms > QUICK_SUCCESSION_MS)
		supervisor->nr_failures = 0;
	supervisor->last_failure_ms = now_ms;

	delay_ms = FIRST_BACKOFF_MS << supervisor->nr_failures;
	if (++supervisor->nr_failures == MAX_FAILURES) {
		log_error("giving up after %d failures in quick succession", MAX_FAILURES);
		return -ECANCELED;
	}
	supervisor->due_ms = now_ms + delay_ms;
	log_info("reloading in %.1f s; the kernel's default scheduler runs meanwhile",
		 delay_ms / 1000.0);
	return 0;
}

static int reload(struct supervisor *supervisor, int64_t now_ms)
{
	const struct daemon_settings *settings = supervisor->settings;

	/* The host may have changed: hotplug is how SMT gets turned on. */
	if (!preflight_allows(settings) || load(supervisor, now_ms))
		return back_off(supervisor, now_ms);
	supervisor->state.reloads += !!supervisor->backend;
	return 0;
}

/* Unloads for a reason that is no failure, and sets the time from which the next load may come. */
static void stop_and_pace(struct supervisor *supervisor, int64_t now_ms)
{
	const bool was_brief = now_ms - supervisor->loaded_ms < BRIEF_LOAD_MS;
	unsigned int nr_too_many;

	supervisor_stop(supervisor);
	supervisor->nr_brief_loads = was_brief ? supervisor->nr_brief_loads + 1 : 0;
	nr_too_many = excess(supervisor->nr_brief_loads, FREE_BRIEF_LOADS);
	supervisor->due_ms = now_ms;
	if (!nr_too_many)
		return;
	supervisor->due_ms +=
		(int64_t)lesser(FIRST_BACKOFF_MS << lesser(nr_too_many, 8), BRIEF_LOAD_MS);
	log_info("%u loads in a row have been brief, so the next waits for %d s",
		 supervisor->nr_brief_loads, (int)(supervisor->due_ms - now_ms) / 1000);
}

static int reload_if_due(struct supervisor *supervisor, int64_t now_ms)
{
	return now_ms < supervisor->due_ms ? 0 : reload(supervisor, now_ms);
}

/* Returns whether a reload that we want for @reason, if any, can begin now. */
static bool may_reload(struct supervisor *supervisor, const char *reason)
{
	const struct hog hog =
		reason ? preflight_unload_awaits(supervisor->settings) : (struct hog){ 0 };

	if (hog.tid && !supervisor->state.reload_awaits)
		log_warning(
			"%s, but the reload is put off while the real-time thread %d fills CPU %u, "
			"since an unload could then hang this kernel",
			reason, hog.tid, hog.cpu);
	else if (reason && !hog.tid)
		log_info("reloading: %s", reason);
	supervisor->state.reload_awaits = hog.tid;
	return reason && !hog.tid;
}

static void log_dump(const char *dump)
{
	while (dump && *dump) {
		int length = strcspn(dump, "\n");

		log_info("| %.*s", length, dump);
		dump += length + (dump[length] == '\n');
	}
}

static int handle_exit(struct supervisor *supervisor, const struct backend_exit *end,
		       int64_t now_ms)
{
	struct daemon_state *state = &supervisor->state;
	const char *reason = end->reason ?: "no reason given", *message = end->message ?: "";
	const char *separator = *message ? ": " : "";

	snprintf(state->last_exit, sizeof(state->last_exit), "%s%s%s", reason, separator, message);

	if (end->operator) {
		log_error("an operator unloaded the scheduler: %s", state->last_exit);
		supervisor_stop(supervisor);
		return -ECANCELED;
	}
	if (end->for_cookie) {
		text_copy(state->last_exit, sizeof(state->last_exit), message);
		state->step_downs++;
		log_info("stepping down: %s", message);
		stop_and_pace(supervisor, now_ms);
		await_cookies(supervisor, now_ms);
		return 0;
	}
	if (end->routine) {
		log_info("the kernel asks for a reload: %s", state->last_exit);
		stop_and_pace(supervisor, now_ms);
		return reload_if_due(supervisor, now_ms);
	}

	log_error("the kernel ejected the scheduler: %s%s%s", reason, separator, message);
	log_dump(end->dump);
	state->ejections++;
	supervisor_stop(supervisor);
	return back_off(supervisor, now_ms);
}

/* Clients work in other folders. realpath() would wait for a file system that hangs. */
static void note_config_path(struct daemon_state *state, const char *path)
{
	AUTO_FREE char *folder = *path == '/' ? NULL : get_current_dir_name();

	snprintf(state->config_path, sizeof(state->config_path), "%s%s%s", folder ?: "",
		 folder ? "/" : "", path);
}

int supervisor_start(struct supervisor *supervisor, const struct daemon_settings *settings,
		     int64_t now_ms)
{
	struct daemon_state *state = &supervisor->state;

	*supervisor = (struct supervisor){ .settings = settings };
	state->pid = getpid();
	text_copy(state->version, sizeof(state->version), KVMSCHED_VERSION);
	text_copy(state->backend, sizeof(state->backend), settings->backend->name);
	text_copy(state->backend_reason, sizeof(state->backend_reason),
		  settings->backend_reason ?: "");
	note_config_path(state, settings->config_path ?: CONFIG_DEFAULT_PATH);
	state->config_reads = 1;
	text_copy(state->config_error, sizeof(state->config_error), settings->config_error);
	state->lacks = ALL_MECHANISMS & ~settings->backend->mechanisms;
	if (!preflight_awaits_boot(settings))
		return load(supervisor, now_ms);
	state->awaits = AWAITS_BOOT;
	log_info("waiting for the boot to end: this kernel may deadlock if a scheduler loads while "
		 "services start");
	state->share_by = wanted_settings(settings).share_by;
	supervisor->due_ms = now_ms + TICK_MS;
	return 0;
}

static int load_after_boot(struct supervisor *supervisor, int64_t now_ms)
{
	supervisor->due_ms = now_ms + TICK_MS;
	if (boot_is_under_way(supervisor->settings->root))
		return 0;
	return preflight_allows(supervisor->settings) ? load(supervisor, now_ms) : -ECANCELED;
}

int supervisor_step(struct supervisor *supervisor, int64_t now_ms)
{
	struct backend_exit end = { 0 };
	int err;

	if (supervisor->state.awaits == AWAITS_BOOT)
		return load_after_boot(supervisor, now_ms);
	if (supervisor->state.awaits == AWAITS_COOKIES &&
	    supervisor->settings->backend->sees_cookies())
		await_cookies(supervisor, now_ms);
	if (!supervisor->backend)
		return reload_if_due(supervisor, now_ms);

	err = supervisor->settings->backend->poll(supervisor->backend, &end);
	if (err) {
		log_error("the %s backend cannot go on: %s", supervisor->state.backend,
			  strerror(-err));
		return err;
	}
	if (end.ended)
		return handle_exit(supervisor, &end, now_ms);
	if (may_reload(supervisor, end.outdated ? end.reason : what_has_changed(supervisor))) {
		stop_and_pace(supervisor, now_ms);
		return reload_if_due(supervisor, now_ms);
	}

	vm_table_update(&supervisor->vms, now_ms);
	supervisor->due_ms = now_ms + TICK_MS;
	return 0;
}

int supervisor_reconfigure(struct supervisor *supervisor, int64_t now_ms)
{
	if (!supervisor->backend)
		return 0;
	if (may_reload(supervisor, what_has_changed(supervisor))) {
		supervisor_stop(supervisor);
		return reload(supervisor, now_ms);
	}
	vm_table_note_settings(&supervisor->vms);
	vm_table_update(&supervisor->vms, now_ms);
	return 0;
}

int supervisor_fd(const struct supervisor *supervisor)
{
	if (!supervisor->backend)
		return -1;
	return supervisor->settings->backend->event_fd(supervisor->backend);
}

int supervisor_describe(const struct supervisor *supervisor, struct snapshot *snapshot)
{
	if (supervisor->backend) {
		int err =
			supervisor->settings->backend->report(supervisor->backend, &snapshot->sched)
				?: vm_table_describe(&supervisor->vms, &snapshot->sched);

		if (err) {
			log_warning("cannot read the scheduler's counters: %s", strerror(-err));
			return err;
		}
	}
	snapshot->has_daemon = true;
	snapshot->daemon = supervisor->state;
	snapshot->daemon.config_digest = supervisor->settings->config.digest;
	return 0;
}

void supervisor_stop(struct supervisor *supervisor)
{
	if (supervisor->backend)
		supervisor->settings->backend->stop(supervisor->backend);
	supervisor->backend = NULL;
	supervisor->state.reload_awaits = 0;
	vm_table_close(&supervisor->vms);
}
