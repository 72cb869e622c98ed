// SPDX-License-Identifier: GPL-2.0-only
/* The metrics of the host, the daemon and its scheduler. */
#include "report/metrics_tables.h"

#include "base/array.h"
#include "stats/names.h"

static void write_build(struct metrics_writer *w)
{
	series_write(w, "version", KVMSCHED_VERSION, 1);
}

static void write_active(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, snapshot_is_active(w->snapshot));
}

static void write_daemon_up(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->snapshot->has_daemon);
}

static void write_vms(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->snapshot->nr_vms);
}

static void write_denied(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->snapshot->nr_denied);
}

static void write_cpus(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, CPU_COUNT(&w->snapshot->online));
}

static void write_ejections(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->snapshot->daemon.ejections);
}

static void write_reloads(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->snapshot->daemon.reloads);
}

static void write_waiting(struct metrics_writer *w)
{
	for (int i = AWAITS_NOTHING + 1; i < NR_AWAITED; i++)
		series_write(w, "for", awaited_names[i], (int)w->snapshot->daemon.awaits == i);
}

static void write_config_ok(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, !w->snapshot->daemon.config_error[0]);
}

static void write_backend(struct metrics_writer *w)
{
	series_write(w, "backend", w->snapshot->daemon.backend, 1);
}

static void write_narrowed(struct metrics_writer *w)
{
	if (w->snapshot->sched.affinity.on)
		series_write(w, NULL, NULL, w->snapshot->sched.affinity.nr_narrowed);
}

static void write_changes(struct metrics_writer *w)
{
	if (w->snapshot->sched.affinity.on)
		series_write(w, NULL, NULL, w->snapshot->sched.affinity.nr_changes);
}

static void write_undone(struct metrics_writer *w)
{
	if (w->snapshot->sched.affinity.on)
		series_write(w, NULL, NULL, w->snapshot->sched.affinity.nr_undone);
}

static void write_late_tasks(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, (double)w->snapshot->sched.nr_late_tasks);
}

static void write_plans(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, (double)w->snapshot->sched.decisions.plans);
}

static void write_planner_time(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, series_seconds(w->snapshot->sched.decisions.planner_ns));
}

static void write_misfits(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, (double)w->snapshot->sched.decisions.misfits);
}

static void write_cut_ins(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, (double)w->snapshot->sched.decisions.cut_ins);
}

static void write_vcpu_moves(struct metrics_writer *w)
{
	for (int i = 0; i < NR_DISTANCES; i++)
		series_write(w, "distance", distance_names[i],
			     (double)w->snapshot->sched.decisions.moves[i]);
}

static void write_probes(struct metrics_writer *w)
{
	const struct sched_report *sched = &w->snapshot->sched;

	for (size_t i = 0; i < sched->nr_probes; i++)
		series_write(w, "probe", sched->probes[i].name, sched->probes[i].live);
}

static void write_probe_runs(struct metrics_writer *w)
{
	const struct sched_report *sched = &w->snapshot->sched;

	array_for_each(probe, sched->probes, sched->nr_probes)
		series_write(w, "probe", probe->name, (double)probe->runs);
}

static void write_overflows(struct metrics_writer *w)
{
	for (int i = 0; i < NR_OVERFLOWS; i++)
		series_write(w, "limit", overflow_name(i), w->snapshot->sched.overflows[i]);
}

const struct metric metrics_of_host[] = {
	{ "build_info", "gauge", OF_HOST, write_build, "The version of kvmsched." },
	{ "active", "gauge", OF_HOST, write_active, "Whether kvmsched is at work now." },
	{ "daemon_up", "gauge", OF_HOST, write_daemon_up, "Whether the daemon answers." },
	{ "vms", "gauge", OF_HOST, write_vms, "Virtual machines found." },
	{ "denied_processes", "gauge", OF_HOST, write_denied,
	  "Processes that could not be examined, and may be VMs." },
	{ "cpus", "gauge", OF_HOST, write_cpus, "Online CPUs." },
	{ "ejections_total", "counter", OF_DAEMON, write_ejections,
	  "Times that the kernel ejected the scheduler." },
	{ "reloads_total", "counter", OF_DAEMON, write_reloads,
	  "Times that the scheduler was loaded again." },
	{ "waiting", "gauge", OF_DAEMON, write_waiting,
	  "Whether the daemon leaves the host to the default scheduler for now." },
	{ "config_ok", "gauge", OF_DAEMON, write_config_ok,
	  "0 if the last SIGHUP found a bad configuration." },
	{ "backend_info", "gauge", OF_DAEMON, write_backend, "The daemon's backend." },
	{ "affinity_narrowed_threads", "gauge", OF_DAEMON, write_narrowed,
	  "Threads whose masks the affinity backend has narrowed now." },
	{ "affinity_changes_total", "counter", OF_DAEMON, write_changes,
	  "Times that it has divided CPUs among threads." },
	{ "affinity_undone_total", "counter", OF_DAEMON, write_undone,
	  "Changes that it undid because they did harm." },
	{ "probe_live", "gauge", OF_DAEMON, write_probes, "Whether a probe into KVM is in use." },
	{ "probe_runs_total", "counter", OF_DAEMON, write_probe_runs,
	  "Times that a probe into KVM has run." },
	{ "late_tasks_total", "counter", OF_DAEMON, write_late_tasks,
	  "Tasks that began to run before there was memory to track them." },
	{ "plans_total", "counter", OF_SCHEDULER, write_plans, "Times that a planner has run." },
	{ "planner_seconds_total", "counter", OF_SCHEDULER, write_planner_time,
	  "Time that the planners took." },
	{ "misfits_total", "counter", OF_SCHEDULER, write_misfits,
	  "Times that a plan had too few CPUs left for a gang." },
	{ "cut_ins_total", "counter", OF_SCHEDULER, write_cut_ins,
	  "Short wake-ups and requests that got a CPU which another VM owned." },
	{ "vcpu_moves_total", "counter", OF_SCHEDULER, write_vcpu_moves,
	  "Times that a vCPU started on another CPU than it last ran on." },
	{ "past_limit", "gauge", OF_DAEMON, write_overflows,
	  "Whether the host has gone past a stated limit." },
	{ 0 },
};
