// SPDX-License-Identifier: GPL-2.0-only
/* The metrics of what each VM is, and of how its threads run and wait. */
#include "report/metrics_tables.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "stats/names.h"

static void write_memory(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->vm->memory_bytes);
}

static void write_remote(struct metrics_writer *w)
{
	const struct figure remote = w->vm->figures[FIGURE_REMOTE];

	if (!remote.why_not && w->snapshot->nr_nodes > 1)
		series_write(w, NULL, NULL, (uint64_t)(remote.value * (double)w->vm->memory_bytes));
}

static void write_moved(struct metrics_writer *w)
{
	if (w->vm->sched->numa.is_known)
		series_write(w, NULL, NULL, w->vm->sched->numa.moved_bytes);
}

static void write_info(struct metrics_writer *w)
{
	const struct snapshot_vm *vm = w->vm;
	/* Kubernetes allows no underscore in either part. */
	const char *name =
		vm->identity.manager == MANAGER_KUBEVIRT ? strchr(vm->identity.name, '_') : NULL;
	char namespace[VM_NAME_SIZE];

	text_copy(namespace, name ? name - vm->identity.name + 1 : 1, vm->identity.name);
	series_begin(w, "");
	series_label(w, "vmm", vm->identity.vmm);
	series_label(w, "manager", manager_names[vm->identity.manager]);
	series_label(w, "id", vm->identity.id);
	series_label(w, "class", vm_terms(vm) ? class_names[vm_terms(vm)->class] : "");
	series_label(w, "vm_namespace", namespace);
	series_label(w, "vm_name", name ? name + 1 : vm->identity.name);
	series_label(w, "uuid", vm->identity.uuid);
	series_label(w, "title", vm->identity.title);
	series_end(w, 1);
}

static void write_vcpus(struct metrics_writer *w)
{
	series_write(w, NULL, NULL, w->vm->nr_vcpus);
}

static void write_unavailable(struct metrics_writer *w)
{
	const struct snapshot_vm *vm = w->vm;

	if (vm->nr_unknown_vcpus)
		series_write(w, "source", "vcpu_threads", 1);
	if (vm->nr_threads && !vm->threads[0].look.has_times)
		series_write(w, "source", "schedstat", 1);
	if (vm->cgroups_unreadable)
		series_write(w, "source", "cgroups", 1);
	if (!vm->polling.known)
		series_write(w, "source", "kvm_counters", 1);
	if (!vm->sched)
		series_write(w, "source", "scheduler", 1);
}

static double run_of(const struct look *look)
{
	return series_seconds(look->run_ns);
}

static double delay_of(const struct look *look)
{
	return series_seconds(look->delay_ns);
}

static double runnable_of(const struct look *look)
{
	return look->runnable;
}

/* Other threads come and go: a sum over them would fall, and a series for each would pile up. */
static void write_threads(struct metrics_writer *w, bool vcpus,
			  double (*value_of)(const struct look *))
{
	array_for_each(thread, w->vm->threads, w->vm->nr_threads) {
		if ((thread->kind == THREAD_VCPU) != vcpus || thread->kind == THREAD_OTHER ||
		    !thread->look.has_times)
			continue;
		series_begin(w, "");
		if (vcpus) {
			series_number_label(w, "vcpu", w->vm->vcpus[thread->vcpu].index);
		} else {
			series_label(w, "kind", thread_kind_names[thread->kind]);
			series_number_label(w, "tid", thread->tid);
		}
		series_end(w, value_of(&thread->look));
	}
}

static void write_vcpu_run(struct metrics_writer *w)
{
	write_threads(w, true, run_of);
}

static void write_vcpu_delay(struct metrics_writer *w)
{
	write_threads(w, true, delay_of);
}

static void write_vcpu_runnable(struct metrics_writer *w)
{
	write_threads(w, true, runnable_of);
}

static void write_io_run(struct metrics_writer *w)
{
	write_threads(w, false, run_of);
}

static void write_io_delay(struct metrics_writer *w)
{
	write_threads(w, false, delay_of);
}

static void write_io_runnable(struct metrics_writer *w)
{
	write_threads(w, false, runnable_of);
}

static void write_polling(struct metrics_writer *w)
{
	if (w->vm->polling.known)
		series_write(w, NULL, NULL, series_seconds(w->vm->polling.ns));
}

static void write_quotas(struct metrics_writer *w)
{
	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups)
		if (group->quota_us)
			series_write(w, "cgroup", group->path,
				     (double)group->quota_us / (double)group->period_us);
}

static void write_throttled_by(struct metrics_writer *w, const char *path, const char *enforcer,
			       uint64_t ns)
{
	series_begin(w, "");
	series_label(w, "cgroup", path);
	series_label(w, "enforcer", enforcer);
	series_end(w, series_seconds(ns));
}

static void write_throttled(struct metrics_writer *w)
{
	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups) {
		if (group->quota_us && !w->vm->cgroups_unreadable)
			write_throttled_by(w, group->path, "kernel", group->throttled_ns);
		if (group->quota_us && group->sched)
			write_throttled_by(w, group->path, SCHEDULER_NAME,
					   group->sched->throttled_ns);
	}
}

/* The kernel adds up the CPUs on which a group had a task, which comes to the same. */
static void write_threads_throttled(struct metrics_writer *w)
{
	uint64_t kernel_ns = 0, own_ns = 0;
	bool has_quota = false;

	array_for_each(group, w->vm->cgroups, w->vm->nr_cgroups) {
		has_quota |= group->quota_us;
		kernel_ns += group->throttled_ns;
	}
	if (has_quota && !w->vm->cgroups_unreadable)
		series_write(w, "enforcer", "kernel", series_seconds(kernel_ns));
	for (int i = 0; w->vm->sched && i < NR_ROLES; i++)
		own_ns += w->vm->sched->counters.roles[i].throttled_ns;
	if (w->vm->sched && (has_quota || w->vm->sched->terms.limit || own_ns))
		series_write(w, "enforcer", SCHEDULER_NAME, series_seconds(own_ns));
}

static void write_held(struct metrics_writer *w)
{
	for (int i = 0; i < NR_ROLES; i++)
		series_write(w, "role", role_names[i],
			     series_seconds(w->vm->sched->counters.roles[i].throttled_ns));
}

static void write_spins(struct metrics_writer *w)
{
	if (sched_report_probe_is_live(&w->snapshot->sched, "spin"))
		series_write(w, NULL, NULL, w->vm->sched->counters.spins);
}

static void write_boosts(struct metrics_writer *w)
{
	for (int i = 0; i < NR_BOOST_REASONS; i++)
		series_write(w, "reason", boost_reason_names[i], w->vm->sched->counters.boosts[i]);
}

static void write_waits(struct metrics_writer *w)
{
	const struct vm_counters *counters = &w->vm->sched->counters;
	uint64_t count = 0;

	for (int i = 0; i < NR_WAIT_BUCKETS; i++) {
		char bound[32] = "+Inf";

		if (i < NR_WAIT_BUCKETS - 1)
			snprintf(bound, sizeof(bound), "%g", series_seconds(wait_bound_ns(i)));
		count += counters->waits[i];
		series_begin(w, "_bucket");
		series_label(w, "le", bound);
		series_end(w, count);
	}
	series_begin(w, "_sum");
	series_end(w, series_seconds(counters->roles[ROLE_VCPU].wait_ns));
	series_begin(w, "_count");
	series_end(w, count);
}

const struct metric metrics_of_vms[] = {
	{ "vm_info", "gauge", OF_VM, write_info, "What a VM is." },
	{ "vm_vcpus", "gauge", OF_VM, write_vcpus, "A VM's vCPUs." },
	{ "vm_memory_bytes", "gauge", OF_VM, write_memory, "Resident memory." },
	{ "vm_remote_memory_bytes", "gauge", OF_VM, write_remote,
	  "The part on other NUMA nodes than the VM runs on." },
	{ "vm_moved_memory_bytes_total", "counter", OF_SCHEDULED_VM, write_moved,
	  "Memory that kvmsched has brought to a VM's node." },
	{ "vm_unavailable", "gauge", OF_VM, write_unavailable,
	  "A source of figures that is missing for a VM." },
	{ "vcpu_run_seconds_total", "counter", OF_VM, write_vcpu_run, "Time on a CPU." },
	{ "vcpu_delay_seconds_total", "counter", OF_VM, write_vcpu_delay,
	  "Time waiting for a CPU or held by a quota: the guest's steal time." },
	{ "vcpu_runnable", "gauge", OF_VM, write_vcpu_runnable,
	  "Whether a vCPU runs or wants to." },
	{ "io_run_seconds_total", "counter", OF_VM, write_io_run,
	  "An I/O thread's time on a CPU." },
	{ "io_delay_seconds_total", "counter", OF_VM, write_io_delay,
	  "An I/O thread's time waiting for a CPU or held by a quota." },
	{ "io_runnable", "gauge", OF_VM, write_io_runnable,
	  "Whether an I/O thread runs or wants to." },
	{ "vm_halt_poll_seconds_total", "counter", OF_VM, write_polling,
	  "Time that KVM polled for halted vCPUs." },
	{ "vm_quota_cpus", "gauge", OF_VM, write_quotas, "A quota above a VM's threads." },
	{ "vm_quota_throttled_seconds_total", "counter", OF_VM, write_throttled,
	  "Time that such a quota throttled its cgroup." },
	{ "vm_throttled_thread_seconds_total", "counter", OF_VM, write_threads_throttled,
	  "Time that quotas held threads, summed over them." },
	{ "vm_held_seconds_total", "counter", OF_SCHEDULED_VM, write_held,
	  "Time that kvmsched held threads for a quota or a limit." },
	{ "vm_spins_total", "counter", OF_SCHEDULED_VM, write_spins, "Pause-loop exits." },
	{ "vm_boosts_total", "counter", OF_SCHEDULED_VM, write_boosts, "Boosts of waiting vCPUs." },
	{ "vm_wait_seconds", "histogram", OF_SCHEDULED_VM, write_waits,
	  "Each wait of a vCPU in a run queue." },
	{ 0 },
};
