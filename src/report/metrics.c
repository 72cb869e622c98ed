// SPDX-License-Identifier: GPL-2.0-only
/* A figure that cannot be had is left out, and kvmsched_vm_unavailable says so. */
#include "report/metrics.h"

#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "report/metrics_tables.h"

static const struct metric *const tables[] = { metrics_of_host, metrics_of_capacity, metrics_of_vms,
					       metrics_of_terms };

static void write_metric(struct metrics_writer *w, const struct metric *metric)
{
	fprintf(w->out, "# HELP kvmsched_%s %s\n# TYPE kvmsched_%s %s\n", metric->name,
		metric->help, metric->name, metric->type);
	w->name = metric->name;
	w->vm = NULL;
	if (metric->scope == OF_HOST || (metric->scope == OF_DAEMON && w->snapshot->has_daemon) ||
	    (metric->scope == OF_SCHEDULER && w->snapshot->sched.counts_decisions))
		metric->write(w);
	array_for_each(vm, w->snapshot->vms, w->snapshot->nr_vms) {
		w->vm = vm;
		if (metric->scope == OF_VM || (metric->scope == OF_SCHEDULED_VM && vm->sched))
			metric->write(w);
	}
}

char *report_metrics(const struct snapshot *snapshot)
{
	AUTO_FREE char *text = NULL;
	AUTO(capacity_free) struct capacity capacity = { 0 };
	struct room room;
	size_t size;
	struct metrics_writer w = { .out = open_memstream(&text, &size), .snapshot = snapshot };

	if (snapshot->seconds > 0) {
		w.failed = capacity_measure(snapshot, &capacity) ||
			   capacity_choose_moves(snapshot, &capacity) ||
			   room_measure(snapshot, snapshot, NULL, 0, &room);
		w.capacity = &capacity;
		w.room = w.failed ? NULL : &room;
	}
	if (!w.out)
		return NULL;
	array_for_each(table, tables, ARRAY_SIZE(tables))
		for (const struct metric *metric = *table; metric->name; metric++)
			write_metric(&w, metric);
	w.failed |= ferror(w.out);
	return fclose(w.out) || w.failed ? NULL : TAKE(text);
}
