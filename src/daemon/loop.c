// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/loop.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/errand.h"
#include "base/log.h"
#include "base/signals.h"
#include "config/marks.h"
#include "daemon/exporter.h"
#include "daemon/reread.h"
#include "daemon/server.h"
#include "daemon/supervisor.h"
#include "report/daemon_json.h"

/* For a VM's memory lock. What is late is picked up at the next tick. */
#define PATIENCE_MS 50
#define TIMER_SLACK_US 1000

struct loop {
	struct daemon_settings *settings;
	sd_event *events;
	sd_event_source *tick, *backend;
	int signal_fd;
	pthread_mutex_t lock; /* for the supervisor, which the exporter's thread reads */
	struct supervisor supervisor;
	struct server server;
	struct exporter exporter;
	struct reread reread;
	bool is_file_refused; /* the file itself, at the last SIGHUP */
};

static int describe(void *context, struct snapshot *snapshot)
{
	struct loop *loop = context;
	int err;

	pthread_mutex_lock(&loop->lock);
	err = supervisor_describe(&loop->supervisor, snapshot);
	pthread_mutex_unlock(&loop->lock);
	return err;
}

static char *render_document(void *loop)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	return describe(loop, &snapshot) ? NULL : report_daemon_json(&snapshot);
}

static void refuse(struct loop *loop, const struct reading *reading)
{
	struct daemon_state *state = &loop->supervisor.state;
	const char *path = loop->settings->config_path;
	char error[sizeof(state->config_error)];

	config_describe_error(error, sizeof(error), path, &reading->errors.items[0]);
	if (!reading->was_wanted && strcmp(error, state->config_error) == 0)
		return;
	config_log_errors(path, &reading->errors);
	log_warning("the old settings stay in force");
	memcpy(state->config_error, error, sizeof(error));
}

/* Takes all of the new settings or none of them. */
static int reconfigure(struct loop *loop, struct reading *reading)
{
	struct daemon_settings *settings = loop->settings;
	struct daemon_state *state = &loop->supervisor.state;
	const bool has_changed =
		reading->was_wanted || reading->config.digest != settings->config.digest;
	int err = reading->errors.nr ? 0
				     : exporter_listen(&loop->exporter,
						       settings_listen(settings, &reading->config));

	if (err)
		config_add_error(&reading->errors, 0, "cannot listen on %s: %s",
				 reading->config.listen.text, strerror(-err));
	err = 0;
	pthread_mutex_lock(&loop->lock);
	state->config_reads += reading->was_wanted;
	/* Unasked, only the included files are read, so a refusal of the file itself stands. */
	if (reading->was_wanted)
		loop->is_file_refused = reading->errors.nr && reading->is_file_new;
	if (reading->errors.nr) {
		refuse(loop, reading);
	} else {
		if (has_changed)
			marks_log_ended(settings->config.whole_text, reading->config.whole_text);
		config_free(&settings->config);
		settings->config = TAKE(reading->config);
		if (!loop->is_file_refused)
			reread_note_loss(settings, state->config_error,
					 sizeof(state->config_error));
	}
	if (!reading->errors.nr && has_changed) {
		log_info("reloaded the configuration");
		reread_keep(settings);
		err = supervisor_reconfigure(&loop->supervisor, clock_now_ms());
	}
	pthread_mutex_unlock(&loop->lock);
	config_free(&reading->config);
	return err;
}

static int check(int result)
{
	if (result < 0)
		log_error("cannot wait for events: %s", strerror(-result));
	return result < 0 ? result : 0;
}

static int on_backend(sd_event_source *source, int fd, uint32_t events, void *loop);

static int await_supervisor(struct loop *loop)
{
	const int fd = supervisor_fd(&loop->supervisor);
	int err = check(sd_event_source_set_time(loop->tick, 1000 * loop->supervisor.due_ms));

	err = err ?: check(sd_event_source_set_enabled(loop->tick, SD_EVENT_ONESHOT));
	if (err || fd < 0)
		return err;
	return check(sd_event_add_io(loop->events, &loop->backend, fd, EPOLLIN, on_backend, loop));
}

/* The step comes first, so that new settings do not hide an ejection. */
static int step(struct loop *loop)
{
	struct reading reading;
	int err;

	/* A reload closes its descriptor. */
	loop->backend = sd_event_source_disable_unref(loop->backend);
	pthread_mutex_lock(&loop->lock);
	err = supervisor_step(&loop->supervisor, clock_now_ms());
	pthread_mutex_unlock(&loop->lock);
	if (!err && reread_step(&loop->reread, loop->settings, clock_now_ms(), &reading))
		err = reconfigure(loop, &reading);
	err = err ?: await_supervisor(loop);
	return err ? sd_event_exit(loop->events, -err) : 0;
}

static int on_backend(sd_event_source *source, int fd, uint32_t events, void *loop)
{
	return step(loop);
}

static int on_tick(sd_event_source *source, uint64_t now_us, void *loop)
{
	return step(loop);
}

static int on_signal(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct loop *loop = context;
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo != SIGHUP)
		return sd_event_exit(sd_event_source_get_event(source), 0);
	reread_ask(&loop->reread);
	return step(loop);
}

static int open_sources(struct loop *loop)
{
	const char *state_dir = loop->settings->state_dir;
	int err = loop->signal_fd < 0 ? loop->signal_fd : check(sd_event_new(&loop->events));

	if (err)
		return err;
	err = server_open(&loop->server, loop->events, state_dir, render_document, loop);
	if (err) {
		log_error("cannot create a socket in %s: %s", state_dir, strerror(-err));
		return err;
	}
	err = check(sd_event_add_io(loop->events, NULL, loop->signal_fd, EPOLLIN, on_signal, loop));
	return err
		       ?: check(sd_event_add_time(loop->events, &loop->tick, CLOCK_MONOTONIC,
						  UINT64_MAX, TIMER_SLACK_US, on_tick, loop));
}

/* A port that is taken must be known before the host is, and a scrape waits for the latter. */
static int start(struct loop *loop)
{
	const struct daemon_settings *settings = loop->settings;
	int err;

	loop->exporter.source = (struct exporter_source){ settings->root, describe, loop };
	pthread_mutex_lock(&loop->lock);
	err = exporter_listen(&loop->exporter, settings_listen(settings, &settings->config));
	err = err ?: supervisor_start(&loop->supervisor, settings, clock_now_ms());
	pthread_mutex_unlock(&loop->lock);
	if (!err && (!settings->config_error[0] || settings->config.lost.line))
		reread_keep(settings);
	return err ?: await_supervisor(loop);
}

static void loop_close(struct loop *loop)
{
	sd_event_source_disable_unref(loop->backend);
	sd_event_source_disable_unref(loop->tick);
	pthread_mutex_lock(&loop->lock);
	supervisor_stop(&loop->supervisor);
	pthread_mutex_unlock(&loop->lock);
	chore_end(&loop->reread.chore);
	exporter_close(&loop->exporter);
	server_close(&loop->server);
	sd_event_unref(loop->events);
	cleanup_close(&loop->signal_fd);
}

int loop_run(struct daemon_settings *settings)
{
	AUTO(loop_close)
	struct loop loop = { .settings = settings,
			     .signal_fd = signals_catch((int[]){ SIGHUP, 0 }),
			     .lock = PTHREAD_MUTEX_INITIALIZER };
	int result;

	errand_set_patience(PATIENCE_MS);
	result = open_sources(&loop) ?: start(&loop);
	if (result)
		return result;

	sd_notify(0, "READY=1");
	result = check(sd_event_set_watchdog(loop.events, true)) ?: sd_event_loop(loop.events);
	sd_notify(0, "STOPPING=1");
	/* Our own errors have been logged, and come as positive codes. */
	return check(result) ?: -result;
}
