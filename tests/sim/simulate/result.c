// SPDX-License-Identifier: GPL-2.0-only
#include "result.h"

#include "base/array.h"
#include "ideal.h"
#include "lines.h"
#include "parts.h"
#include "report/daemon_json.h"
#include "report/pack.h"

#define WINDOW_NS (50 * MSEC)
#define MAX_PACKED_VMS 64

/* What is kept of a thread, also for the time before it starts. */
struct record {
	json_t *run, *wait;
	__u64 ran_ns, waited_ns; /* up to the last window */
	struct histogram waits, wakeups;
};

struct run {
	struct description *description;
	struct record *records; /* in the order of the description */
	__u64 apply_at;
};

static json_t *pack_us(__u64 ns)
{
	return pack_u64((ns + USEC / 2) / USEC);
}

static bool is_waiting(const struct sim_thread *thread)
{
	return thread->runnable && !is_running(thread);
}

static void attach_histograms(const struct run *run)
{
	struct record *record = run->records;

	array_for_each(tenant, run->description->tenants, run->description->nr_tenants) {
		for (unsigned int i = 0; tenant->threads && i < tenant->width; i++) {
			tenant->threads[i].waits = &record[i].waits;
			tenant->threads[i].wakeups = &record[i].wakeups;
		}
		record += tenant->width;
	}
}

static void run_until(struct run *run, __u64 end)
{
	while (sim->now < end) {
		if (sim->now >= run->apply_at) {
			run->apply_at = description_apply(run->description);
			if (sim->measured_from)
				attach_histograms(run);
		}
		sim_run(lesser(run->apply_at, end) - sim->now);
	}
}

/* @thread is NULL before it has started. */
static void close_window(struct record *record, const struct sim_thread *thread)
{
	const __u64 ran_ns = thread ? thread->ran_ns : 0;
	__u64 waited_ns = thread ? thread->waited_ns : 0;

	if (thread && is_waiting(thread))
		waited_ns += sim->now - greater(thread->waiting_since, sim->measured_from);
	record->run = append(record->run ?: json_array(), pack_us(ran_ns - record->ran_ns));
	record->wait = append(record->wait ?: json_array(), pack_us(waited_ns - record->waited_ns));
	record->ran_ns = ran_ns;
	record->waited_ns = waited_ns;
}

static json_t *pack_histogram(const struct histogram *histogram)
{
	return json_pack("{s:o, s:o, s:o, s:o, s:o}", "count", pack_u64(histogram_count(histogram)),
			 "p50_us", pack_us(histogram_percentile_ns(histogram, 50)), "p99_us",
			 pack_us(histogram_percentile_ns(histogram, 99)), "p99.9_us",
			 pack_us(histogram_percentile_ns(histogram, 99.9)), "max_us",
			 pack_us(histogram->max_ns));
}

static json_t *pack_thread(struct record *record, const struct sim_thread *thread)
{
	const __u64 waiting_ns = is_waiting(thread) ? sim->now - thread->waiting_since : 0;

	return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "run_us",
			 record->run ?: json_array(), "wait_us", record->wait ?: json_array(),
			 "longest_wait_us", pack_us(greater(thread->longest_wait_ns, waiting_ns)),
			 "waits", pack_histogram(&record->waits), "wakeups",
			 pack_histogram(&record->wakeups), "steps", pack_u64(thread->nr_steps),
			 "work_us", pack_us(thread->worked_ns));
}

static json_t *pack_tenant(const struct tenant *tenant, struct record *records)
{
	static const struct sim_thread unborn;
	struct histogram waits = {}, wakeups = {};
	json_t *threads = json_array();

	for (unsigned int i = 0; i < tenant->width; i++) {
		threads = append(
			threads,
			pack_thread(&records[i], tenant->threads ? &tenant->threads[i] : &unborn));
		histogram_drain(&records[i].waits, &waits);
		histogram_drain(&records[i].wakeups, &wakeups);
	}
	return json_pack("{s:s, s:o, s:o, s:o, s:o}", "name", tenant->name, "reserved",
			 pack_cpus(tenant->reservation.granted), "waits", pack_histogram(&waits),
			 "wakeups", pack_histogram(&wakeups), "threads", threads);
}

static json_t *pack_tally(const struct sim_tally *tally)
{
	return json_pack("{s:o, s:f, s:o}", "count", pack_u64(tally->count), "mean",
			 (double)tally->sum / (double)greater(tally->count, 1), "max",
			 pack_u64(tally->most));
}

static json_t *pack_counts(void)
{
	const struct sim_counts *counts = &sim->counts;
	const __u64 *moves = counts->moves;
	json_t *object = json_pack(
		"{s:{s:o, s:o, s:o, s:o}}", "moves", "same_core", pack_u64(moves[MOVE_SAME_CORE]),
		"same_cache", pack_u64(moves[MOVE_SAME_CACHE]), "other_cache",
		pack_u64(moves[MOVE_OTHER_CACHE]), "other_node", pack_u64(moves[MOVE_OTHER_NODE]));

	object = put(object, "lost_to_moves_us", pack_us(counts->lost_to_moves_ns));
	object = put(object, "cpus_tried", pack_tally(&counts->tried));
	object = put(object, "tasks_walked", pack_tally(&counts->walked));
	object = put(object, "shared_writes", lines_pack());
	object = put(object, "switches", pack_u64(sim->nr_switches));
	object = put(object, "pause_exits", pack_u64(counts->nr_pause_exits));
	object = put(object, "ipis", pack_u64(counts->nr_ipis));
	object = put(object, "polls", pack_u64(counts->nr_polls));
	object = put(object, "overlaps", pack_u64(counts->nr_overlaps));
	return put(object, "lost_races", pack_u64(counts->nr_lost_races));
}

/* The oracle knows only VMs that are always busy. */
static json_t *pack_packing(const struct description *description)
{
	array_for_each(tenant, description->tenants, description->nr_tenants)
		if (!tenant->vm || tenant->start_ns || tenant->has_ended)
			return json_null();
	array_for_each(thread, sim->threads, sim->nr_threads)
		if (ideal_demand(thread) < 1)
			return json_null();
	if (!sim->nr_vms || sim->nr_vms > MAX_PACKED_VMS || description->nr_applied)
		return json_null();
	return json_real(ideal_packing());
}

static void measure(struct run *run)
{
	const __u64 end = sim->now + run->description->measured_ns;

	sim_measure(0);
	lines_forget();
	attach_histograms(run);
	while (sim->now < end) {
		struct record *record = run->records;

		run_until(run, lesser(sim->now + WINDOW_NS, end));
		array_for_each(tenant, run->description->tenants, run->description->nr_tenants)
			for (unsigned int i = 0; i < tenant->width; i++)
				close_window(record++,
					     tenant->threads ? &tenant->threads[i] : NULL);
	}
}

json_t *result_of_run(struct description *description)
{
	struct run run = { .description = description };
	json_t *tenants = json_array();
	struct decisions decisions;
	size_t nr_threads = 0;

	array_for_each(tenant, description->tenants, description->nr_tenants)
		nr_threads += tenant->width;
	if (!nr_threads || nr_threads > SIM_MAX_THREADS)
		sim_refuse("the host must have from 1 to %d threads", SIM_MAX_THREADS);
	run.records = calloc(nr_threads, sizeof(*run.records));
	sim_assert(run.records);
	run_until(&run, sim->now + description->warmup_ns);
	measure(&run);
	decisions = sim_decisions();
	nr_threads = 0;
	array_for_each(tenant, description->tenants, description->nr_tenants) {
		tenants = append(tenants, pack_tenant(tenant, &run.records[nr_threads]));
		nr_threads += tenant->width;
	}
	return json_pack("{s:i, s:n, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "format", RESULT_FORMAT,
			 "failure", "window_us", pack_us(WINDOW_NS), "idle_us",
			 pack_us(sim->idle_ns), "idle_beside_work_us",
			 pack_us(sim->counts.idle_beside_work_ns), "packing",
			 pack_packing(description), "counts", pack_counts(), "decisions",
			 daemon_json_decisions(decisions), "tenants", tenants);
}
