// SPDX-License-Identifier: GPL-2.0-only
/* A figure that cannot be had is left out, and kvmsched_vm_unavailable says so. */
#include "report/metrics.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/text.h"
#include "report/metrics_terms.h"
#include "report/series.h"
#include "stats/demand.h"
#include "stats/names.h"

static double seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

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

static void write_demand(struct metrics_writer *w)
{
	if (w->capacity)
		series_write(w, NULL, NULL, w->vm ? demand_of(w->vm) : w->capacity->host.demand);
}

static void write_headroom(struct metrics_writer *w)
{
	if (w->capacity)
		series_write(w, NULL, NULL, pool_headroom(&w->capacity->host));
}

static void write_bottlenecks(struct metrics_writer *w)
{
	for (size_t i = 0; w->capacity && i < w->capacity->nr_bottlenecks; i++) {
		const struct pool *pool = &w->capacity->bottlenecks[i];

		series_write(w, "cpus", cpus_format(&pool->cpus).text, pool_headroom(pool));
	}
}

static void write_move(struct metrics_writer *w)
{
	bool moves = false;

	for (size_t i = 0; w->capacity && i < w->capacity->nr_moves; i++)
		moves |= w->capacity->moves[i] == w->vm;
	if (w->capacity)
		series_write(w, NULL, NULL, moves);
}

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
	series_write(w, NULL, NULL, seconds(w->snapshot->sched.decisions.planner_ns));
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
	return seconds(look->run_ns);
}

static double delay_of(const struct look *look)
{
	return seconds(look->delay_ns);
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
		series_write(w, NULL, NULL, seconds(w->vm->polling.ns));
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
	series_end(w, seconds(ns));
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
		series_write(w, "enforcer", "kernel", seconds(kernel_ns));
	for (int i = 0; w->vm->sched && i < NR_ROLES; i++)
		own_ns += w->vm->sched->counters.roles[i].throttled_ns;
	if (w->vm->sched && (has_quota || w->vm->sched->terms.limit || own_ns))
		series_write(w, "enforcer", SCHEDULER_NAME, seconds(own_ns));
}

static void write_held(struct metrics_writer *w)
{
	for (int i = 0; i < NR_ROLES; i++)
		series_write(w, "role", role_names[i],
			     seconds(w->vm->sched->counters.roles[i].throttled_ns));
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
			snprintf(bound, sizeof(bound), "%g", seconds(wait_bound_ns(i)));
		count += counters->waits[i];
		series_begin(w, "_bucket");
		series_label(w, "le", bound);
		series_end(w, count);
	}
	series_begin(w, "_sum");
	series_end(w, seconds(counters->roles[ROLE_VCPU].wait_ns));
	series_begin(w, "_count");
	series_end(w, count);
}

static const struct metric {
	const char *name;
	const char *type;
	enum {
		OF_HOST,
		OF_DAEMON,
		OF_SCHEDULER,
		OF_VM,
		OF_SCHEDULED_VM
	} scope;
	void (*write)(struct metrics_writer *w);
	const char *help;
} metrics[] = {
	{ "build_info", "gauge", OF_HOST, write_build, "The version of kvmsched." },
	{ "active", "gauge", OF_HOST, write_active, "Whether kvmsched is at work now." },
	{ "daemon_up", "gauge", OF_HOST, write_daemon_up, "Whether the daemon answers." },
	{ "vms", "gauge", OF_HOST, write_vms, "Virtual machines found." },
	{ "denied_processes", "gauge", OF_HOST, write_denied,
	  "Processes that could not be examined, and may be VMs." },
	{ "cpus", "gauge", OF_HOST, write_cpus, "Online CPUs." },
	{ "demand_cpus", "gauge", OF_HOST, write_demand,
	  "What the VMs would use if they never waited, and what other tasks use." },
	{ "headroom_cpus", "gauge", OF_HOST, write_headroom,
	  "CPUs less the demand; negative on a full host." },
	{ "bottleneck_headroom_cpus", "gauge", OF_HOST, write_bottlenecks,
	  "The same for a part of the host that is full." },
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
	{ "probe_live", "gauge", OF_DAEMON, write_probes, "Whether a probe into KVM is attached." },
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
	{ "service_reserve_cpus", "gauge", OF_DAEMON, metrics_write_service_reserves,
	  "A service's reservation, as asked for and as granted." },
	{ "free_to_reserve_cpus", "gauge", OF_DAEMON, metrics_write_free_to_reserve,
	  "What can still be reserved." },
	{ "vm_info", "gauge", OF_VM, write_info, "What a VM is." },
	{ "vm_vcpus", "gauge", OF_VM, write_vcpus, "A VM's vCPUs." },
	{ "vm_demand_cpus", "gauge", OF_VM, write_demand,
	  "What a VM would use if it never waited." },
	{ "vm_should_move", "gauge", OF_VM, write_move,
	  "Whether it is among the VMs to move away to end the waiting." },
	{ "vm_reserve_cpus", "gauge", OF_VM, metrics_write_reserve,
	  "A VM's reservation, as asked for and as granted." },
	{ "vm_limit_cpus", "gauge", OF_SCHEDULED_VM, metrics_write_limit,
	  "The limit to which kvmsched holds a VM now." },
	{ "vm_baseline_cpus", "gauge", OF_SCHEDULED_VM, metrics_write_baseline,
	  "What a VM with burst credit may use for ever." },
	{ "vm_credit_balance_seconds", "gauge", OF_SCHEDULED_VM, metrics_write_credit_balance,
	  "How long all of a VM's vCPUs may still run on its credit." },
	{ "vm_credit_full_seconds", "gauge", OF_SCHEDULED_VM, metrics_write_credit_full,
	  "The same for a full balance." },
	{ "vm_credit_spent", "gauge", OF_SCHEDULED_VM, metrics_write_credit_spent,
	  "Whether a VM has fallen back to its baseline." },
	{ "vm_spare", "gauge", OF_SCHEDULED_VM, metrics_write_spare,
	  "Whether a VM runs as a spare one now, and so is meant to wait." },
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
};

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
	size_t size;
	struct metrics_writer w = { .out = open_memstream(&text, &size), .snapshot = snapshot };

	if (snapshot->seconds > 0) {
		w.capacity = &capacity;
		w.failed = capacity_measure(snapshot, &capacity) ||
			   capacity_choose_moves(snapshot, &capacity);
	}
	if (!w.out)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		write_metric(&w, &metrics[i]);
	w.failed |= ferror(w.out);
	return fclose(w.out) || w.failed ? NULL : TAKE(text);
}
