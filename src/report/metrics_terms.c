// SPDX-License-Identifier: GPL-2.0-only
/* The metrics of what a VM was sold: its reservation, cap, credit and class. */
#include "report/metrics_tables.h"

#include <math.h>
#include <string.h>

#include "base/array.h"

static void write_reserve(struct metrics_writer *w)
{
	const struct sched_vm *known = w->vm->sched ?: w->vm->steered;

	if (!known || !known->asked_reserve)
		return;
	series_write(w, "kind", "asked", (double)known->asked_reserve / RESERVE_CPU);
	series_write(w, "kind", "granted", (double)known->terms.reserve / RESERVE_CPU);
}

static void write_limit(struct metrics_writer *w)
{
	if (vm_limit(w->vm) > 0)
		series_write(w, NULL, NULL, vm_limit(w->vm));
}

static void write_baseline(struct metrics_writer *w)
{
	const unsigned int baseline = sched_vm_baseline(w->vm->sched);

	if (baseline)
		series_write(w, NULL, NULL, (double)baseline / RESERVE_CPU);
}

static void write_credit_balance(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.balance_s);
}

static void write_credit_full(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.full_s);
}

static void write_credit_spent(struct metrics_writer *w)
{
	if (w->vm->sched->credit.baseline)
		series_write(w, NULL, NULL, w->vm->sched->credit.is_spent);
}

static void write_spare(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, demand_gives_way(w->snapshot, w->vm));
}

static void write_service(struct metrics_writer *w, const char *cgroup, const char *kind,
			  unsigned int amount)
{
	series_begin(w, "");
	series_label(w, "cgroup", cgroup);
	series_label(w, "kind", kind);
	series_end(w, (double)amount / RESERVE_CPU);
}

static void write_service_reserves(struct metrics_writer *w)
{
	const struct sched_report *sched = &w->snapshot->sched;

	array_for_each(service, sched->services, sched->nr_services) {
		write_service(w, service->cgroup, "asked", service->asked);
		write_service(w, service->cgroup, "granted", service->granted);
	}
}

static void write_free_to_reserve(struct metrics_writer *w)
{
	if (snapshot_knows_free_to_reserve(w->snapshot))
		series_write(w, NULL, NULL,
			     (double)w->snapshot->sched.free_to_reserve / RESERVE_CPU);
}

static bool holds(const struct snapshot_vm *vm, const struct snapshot_cgroup *group,
		  const struct snapshot_thread *thread)
{
	int at = thread->cgroup;

	while (at != NO_CGROUP && &vm->cgroups[at] != group)
		at = vm->cgroups[at].parent;
	return at != NO_CGROUP;
}

/* VMs without a manager may all be in one cgroup. */
static bool is_shared(const struct metrics_writer *w, const struct snapshot_cgroup *group)
{
	if (!vm_owns_cgroup(w->vm, group))
		return true;
	if (w->vm->identity.manager != MANAGER_NONE)
		return false;
	array_for_each(vm, w->snapshot->vms, w->snapshot->nr_vms)
		array_for_each(other, vm->cgroups, vm == w->vm ? 0 : vm->nr_cgroups)
			if (other->quota_us && strcmp(other->path, group->path) == 0)
				return true;
	return false;
}

/* A cap is a quota on one VM's vCPUs. One that it shares, or that holds only its I/O, is none. */
static bool is_cap(const struct metrics_writer *w, const struct snapshot_cgroup *group)
{
	if (!group->quota_us || is_shared(w, group))
		return false;
	array_for_each(thread, w->vm->threads, w->vm->nr_threads)
		if (!vm_thread_is_helper(w->vm, thread) && holds(w->vm, group, thread))
			return true;
	return false;
}

static void write_quota_is_cap(struct metrics_writer *w)
{
	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups)
		if (group->quota_us)
			series_write(w, "cgroup", group->path, is_cap(w, group));
}

/* The least of the caps that hold all of its vCPUs. */
static void write_cap(struct metrics_writer *w)
{
	double cap = vm_limit(w->vm) > 0 ? vm_limit(w->vm) : INFINITY;

	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups) {
		bool holds_all = is_cap(w, group);

		array_for_each(thread, w->vm->threads, holds_all ? w->vm->nr_threads : 0)
			holds_all &= thread->kind != THREAD_VCPU || holds(w->vm, group, thread);
		if (holds_all)
			cap = fmin(cap, (double)group->quota_us / (double)group->period_us);
	}
	if (cap < INFINITY)
		series_write(w, NULL, NULL, cap);
}

static void write_capped(struct metrics_writer *w)
{
	const struct sched_vm *sched = w->vm->sched;
	uint64_t kernel_ns = 0;
	bool has_cap = false;

	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups) {
		if (is_cap(w, group)) {
			has_cap = true;
			kernel_ns += group->throttled_ns;
		}
	}
	if (has_cap && !w->vm->cgroups_unreadable)
		series_write(w, "enforcer", "kernel", series_seconds(kernel_ns));
	/* A VM with credit has a limit only now and then. */
	if (sched && (has_cap || sched->terms.limit || sched->credit.baseline))
		series_write(w, "enforcer", SCHEDULER_NAME,
			     series_seconds(sched->counters.roles[ROLE_VCPU].throttled_ns));
}

const struct metric metrics_of_terms[] = {
	{ "service_reserve_cpus", "gauge", OF_DAEMON, write_service_reserves,
	  "A service's reservation, as asked for and as granted." },
	{ "free_to_reserve_cpus", "gauge", OF_DAEMON, write_free_to_reserve,
	  "What can still be reserved." },
	{ "vm_reserve_cpus", "gauge", OF_VM, write_reserve,
	  "A VM's reservation, as asked for and as granted." },
	{ "vm_limit_cpus", "gauge", OF_SCHEDULED_VM, write_limit,
	  "The limit to which kvmsched holds a VM now." },
	{ "vm_baseline_cpus", "gauge", OF_SCHEDULED_VM, write_baseline,
	  "What a VM with burst credit may use for ever." },
	{ "vm_credit_balance_seconds", "gauge", OF_SCHEDULED_VM, write_credit_balance,
	  "How long all of a VM's vCPUs may still run on its credit." },
	{ "vm_credit_full_seconds", "gauge", OF_SCHEDULED_VM, write_credit_full,
	  "The same for a full balance." },
	{ "vm_credit_spent", "gauge", OF_SCHEDULED_VM, write_credit_spent,
	  "Whether a VM has fallen back to its baseline." },
	{ "vm_spare", "gauge", OF_VM, write_spare,
	  "Whether a VM runs as a spare one now, and so is meant to wait." },
	{ "vm_quota_is_cap", "gauge", OF_VM, write_quota_is_cap,
	  "Whether a quota is on this VM's vCPUs alone." },
	{ "vm_cap_cpus", "gauge", OF_VM, write_cap,
	  "The most that a VM's own quota and limit allow it." },
	{ "vm_capped_seconds_total", "counter", OF_VM, write_capped,
	  "Time that those held its vCPUs, summed over them." },
	{ 0 },
};
