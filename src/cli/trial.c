// SPDX-License-Identifier: GPL-2.0-only
#include "report/trial.h"
#include "host/namer.h"

#include <errno.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/daemon_child.h"
#include "cli/output.h"
#include "cli/period.h"
#include "cli/probe.h"
#include "cli/settings.h"
#include "cli/timetable.h"
#include "daemon/daemon.h"
#include "host/governors.h"
#include "stats/names.h"

#define DEFAULT_DURATION_MS 300000
#define MAX_SETTLE_MS 10000
/* Until the first pair tells. It is kept free at the end too, for the last unload. */
#define FIRST_OVERHEAD_MS 500
#define PROBE_PATIENCE_MS 60000
#define POLL_MS 20

struct session {
	const struct arguments *args;
	struct daemon_settings settings;
	struct progress progress;
	struct timetable timetable;
	struct snapshot snapshot;
	struct trial trial;
	struct daemon_child daemon;
	bool has_unit;
};

static int read_probe(struct session *session, struct child *probe, struct period period)
{
	const int64_t deadline_ms = clock_now_ms() + PROBE_PATIENCE_MS;
	struct trial *trial = &session->trial;
	struct probe_reading reading;
	int err = 0;

	while (!err && !child_has_ended(probe))
		err = clock_ms_until(deadline_ms) ? progress_sleep(&session->progress, POLL_MS)
						  : -ETIMEDOUT;
	progress_erase(&session->progress);
	if (err == -ETIMEDOUT)
		log_error("the probe still runs %d s after its period", PROBE_PATIENCE_MS / 1000);
	err = err ?: probe_finish(probe, &reading);
	if (err)
		return err;
	if (session->has_unit && strcmp(reading.unit, trial->probe_unit) != 0) {
		log_error("the probe's unit has changed from '%s' to '%s'", trial->probe_unit,
			  reading.unit);
		return -EINVAL;
	}
	session->has_unit = true;
	text_copy(trial->probe_unit, sizeof(trial->probe_unit), reading.unit);
	series_put(&trial->probe, period.side, period.pair, figure_of(reading.value));
	return 0;
}

/* Only the daemon knows which settings a VM has. Its answer also shows that it still works. */
static int note_terms(struct session *session)
{
	AUTO(snapshot_free) struct snapshot answer = { 0 };
	const int err = daemon_child_ask(&session->daemon, &answer);

	array_for_each(vm, session->trial.vms, session->trial.nr_vms) {
		const struct snapshot_vm scheduled = { .sched = sched_report_find_vm(&answer.sched,
										     vm->pid) };

		vm->is_spare |= vm_is_spare(&scheduled);
		vm->has_limit |= vm_limit(&scheduled) > 0;
	}
	return err;
}

/* The scheduler stays loaded from one of its periods to the next, which spares the host a load. */
static int switch_scheduler(struct session *session, bool to_ours)
{
	if (!to_ours)
		return daemon_child_stop(&session->daemon, 0);
	return session->daemon.child.pid ? 0 : daemon_child_start(&session->daemon);
}

static int run_period(struct session *session, enum trial_side side, unsigned int pair,
		      unsigned int period_ms)
{
	struct trial *trial = &session->trial;
	const unsigned int settle_ms = lesser(period_ms / 4, MAX_SETTLE_MS);
	const struct period period = { session->settings.root, side, pair, period_ms - settle_ms };
	const bool ours = side == SIDE_KVMSCHED && trial->backend;
	AUTO(probe_abandon) struct child probe = { 0 };
	int err = switch_scheduler(session, ours);

	if (!err)
		progress_begin_step(&session->progress, ours ? "kvmsched" : "default");
	err = err ?: progress_sleep(&session->progress, settle_ms);
	if (!err && trial->has_probe)
		err = probe_start(&probe, session->args->probe);
	err = err ?: period_measure(period, &session->progress, &session->snapshot, trial);
	if (!err && trial->has_probe)
		err = read_probe(session, &probe, period);
	trial->governors_changed |=
		strcmp(governors_read(period.root).text, trial->governors.text) != 0;
	if (!err && ours)
		err = note_terms(session);
	return err ? daemon_child_stop(&session->daemon, err) : 0;
}

/* Each pair's order is drawn, so that no drift and no rhythm of the load favours a side. */
static int run_pairs(struct session *session)
{
	struct trial *trial = &session->trial;
	struct timetable *timetable = &session->timetable;
	uint64_t sum_ms = 0;
	unsigned int nr_timed = 0;
	int err = 0;

	srand48(clock_now_ns());
	while (!err && trial->nr_pairs < trial->nr_planned) {
		const enum trial_side first = drand48() < 0.5 ? SIDE_DEFAULT : SIDE_KVMSCHED;
		const bool is_loaded = first == SIDE_KVMSCHED && session->daemon.child.pid;
		const int64_t began_ms = clock_now_ms();
		const unsigned int period_ms = timetable_period_ms(
			timetable, trial->nr_planned - trial->nr_pairs, began_ms);

		err = period_ms ? run_period(session, first, trial->nr_pairs, period_ms) : -ETIME;
		err = err ?: run_period(session, !first, trial->nr_pairs, period_ms);
		if (!is_loaded)
			timetable_note(
				timetable, nr_timed++,
				excess(clock_now_ms() - began_ms, (uint64_t)NR_SIDES * period_ms));
		trial->nr_pairs += !err;
		sum_ms += err ? 0 : period_ms;
	}
	err = daemon_child_stop(&session->daemon, 0) ?: err;
	progress_erase(&session->progress);
	trial->has_failed = err == -ECHILD;
	trial->period_ms = sum_ms / greater(trial->nr_pairs, 1);
	trial->longer_min =
		lesser(timetable_enough_min(timetable, session->progress.duration_ms), 24ULL * 60);
	return err;
}

static void put_option(FILE *out, const char *name, const char *value)
{
	if (!value)
		return;
	fprintf(out, " --%s ", name);
	shell_quote(out, value);
}

/* So that the next command repeats what was tried. */
static char *spell_options(const struct arguments *args, bool of_probe)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (of_probe) {
		put_option(out, "probe", args->probe);
		fputs(args->probe_higher ? " --probe-higher" : "", out);
	} else {
		put_option(out, "backend", args->backend);
		put_option(out, "config", args->config_path);
		put_option(out, "disable",
			   args->disabled_mechanisms
				   ? mechanism_list(args->disabled_mechanisms).text
				   : NULL);
		array_for_each(selector, args->vms.selectors, args->vms.nr)
			put_option(out, "vm", selector->word);
		fputs(args->allow_core_sched ? " --allow-core-sched" : "", out);
	}
	fclose(out);
	return text;
}

static struct trial plan(const struct arguments *args, const struct daemon_settings *settings,
			 unsigned int duration_ms)
{
	return (struct trial){
		.backend = args->control ? NULL : settings->backend->name,
		.by_affinity = settings->backend->by_affinity,
		.has_systemd = sd_booted() > 0,
		.nr_planned = timetable_pairs(duration_ms),
		.governors = governors_read(settings->root),
		.has_probe = args->probe,
		.probe_higher_is_better = args->probe_higher,
	};
}

static int report(struct session *session)
{
	trial_judge(&session->trial);
	if (session->args->json)
		return output_json(report_trial_json(&session->trial));
	return report_trial_text(&session->trial, stdout) ? output_no_memory() : 0;
}

static bool has_subject(const struct session *session)
{
	const struct snapshot *snapshot = &session->snapshot;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (session->trial.has_probe || vm->nr_unknown_vcpus < vm->nr_vcpus)
			return true;
	if (snapshot->nr_vms)
		log_error(
			"there is no VM to measure, as no vCPU's thread is known; give QEMU -name "
			"debug-threads=on, or use --probe");
	else
		log_error("there is no VM to measure%s",
			  geteuid() ? "; run as root to see all" : "");
	return false;
}

/*
 * It settles what --vm means before any daemon starts, so that every period has the same VMs. The
 * later snapshots inherit the titles.
 */
static bool choose_vms(struct session *session)
{
	AUTO(namer_free) struct namer namer = { 0 };
	const struct selection selection = session->settings.vms;

	namer_apply(&namer, session->settings.root, &session->snapshot);
	if (selection_mark(selection, &session->snapshot))
		return true;
	log_error("--vm matches no VM; a title or a tag needs 'title:' or 'tag:' in front");
	return false;
}

static int conduct(struct session *session)
{
	struct trial *trial = &session->trial;
	/* Held through the default's periods too, so that no daemon can start in one. */
	AUTO_CLOSE int lock_fd = daemon_claim(&session->settings);
	int err = lock_fd < 0 ? lock_fd : period_survey(session->settings.root, &session->snapshot);

	if (err)
		return err;
	if (!has_subject(session) || !choose_vms(session))
		return -ENODEV;
	trial->run_options = spell_options(session->args, false);
	trial->probe_options = spell_options(session->args, true);
	if (trial_bias(trial))
		log_warning("%s", trial_bias(trial));
	log_info("this takes %g s in all: up to %u pairs of periods, one under each scheduler",
		 session->progress.duration_ms / 1000.0, trial->nr_planned);
	err = run_pairs(session);
	if (err == -ETIME && !trial->nr_pairs)
		log_error("the time was up before one pair of periods; try --duration %umin",
			  trial->longer_min);
	else if (err == -ETIME)
		err = 0;
	if (err == -EINTR)
		log_error("interrupted after %u of %u pairs of periods; the host is as it was",
			  trial->nr_pairs, trial->nr_planned);
	/* What has been measured is not thrown away. */
	return (trial->nr_pairs ? report(session) : 0) ?: err;
}

int command_trial(const struct arguments *args)
{
	const unsigned int duration_ms = args->duration_ms ?: DEFAULT_DURATION_MS;
	struct session session = {
		.args = args,
		.daemon = { .settings = &session.settings, .progress = &session.progress },
		.timetable = { .end_ms = clock_now_ms() + duration_ms - FIRST_OVERHEAD_MS,
			       .overhead_ms = FIRST_OVERHEAD_MS }
	};
	int err;

	if (args->probe_higher && !args->probe) {
		log_error("--probe-higher goes with --probe");
		return EXIT_USAGE;
	}
	if (!settings_from_arguments(args, NULL, &session.settings))
		return EXIT_USAGE;
	settings_leave_no_trace(&session.settings);
	session.trial = plan(args, &session.settings, duration_ms);
	err = progress_open(&session.progress, duration_ms);
	err = err ?: conduct(&session);

	progress_close(&session.progress);
	snapshot_free(&session.snapshot);
	trial_free(&session.trial);
	config_free(&session.settings.config);
	return err;
}
