// SPDX-License-Identifier: GPL-2.0-only
#include "report/metrics_terms.h"

#include "base/array.h"

void metrics_write_reserve(struct metrics_writer *w)
{
	const struct sched_vm *known = w->vm->sched ?: w->vm->steered;

	if (!known || !known->asked_reserve)
		return;
	series_write(w, "kind", "asked", (double)known->asked_reserve / RESERVE_CPU);
	series_write(w, "kind", "granted", (double)known->terms.reserve / RESERVE_CPU);
}

void metrics_write_limit(struct metrics_writer *w)
{
	if (vm_limit(w->vm) > 0)
		series_write(w, NULL, NULL, vm_limit(w->vm));
}

void metrics_write_baseline(struct metrics_writer *w)
{
	const unsigned int baseline = sched_vm_baseline(w->vm->sched);

	if (baseline)
		series_write(w, NULL, NULL, (double)baseline / RESERVE_CPU);
}

void metrics_write_credit_balance(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.balance_s);
}

void metrics_write_credit_full(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.full_s);
}

void metrics_write_credit_spent(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.is_spent);
}

void metrics_write_spare(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, vm_is_spare(w->vm));
}

static void write_service(struct metrics_writer *w, const char *cgroup, const char *kind,
			  unsigned int amount)
{
	series_begin(w, "");
	series_label(w, "cgroup", cgroup);
	series_label(w, "kind", kind);
	series_end(w, (double)amount / RESERVE_CPU);
}

void metrics_write_service_reserves(struct metrics_writer *w)
{
	const struct sched_report *sched = &w->snapshot->sched;

	array_for_each(service, sched->services, sched->nr_services) {
		write_service(w, service->cgroup, "asked", service->asked);
		write_service(w, service->cgroup, "granted", service->granted);
	}
}

void metrics_write_free_to_reserve(struct metrics_writer *w)
{
	if (snapshot_knows_free_to_reserve(w->snapshot))
		series_write(w, NULL, NULL,
			     (double)w->snapshot->sched.free_to_reserve / RESERVE_CPU);
}
