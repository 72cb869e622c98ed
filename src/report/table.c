// SPDX-License-Identifier: GPL-2.0-only
#include "report/table.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/text.h"
#include "report/terms.h"
#include "stats/names.h"

#define MAX_LINE (PATH_MAX + 128)
#define TABLE_WIDTH 80
#define NR_COUNTERS 4
#define COUNTER_WIDTH 9

static double seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

static PRINTF_LIKE(3) void print_field(FILE *out, const char *label, const char *format, ...)
{
	char value[MAX_LINE], escaped[TEXT_ESCAPED_SIZE(MAX_LINE)];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	fprintf(out, "%-12s%s\n", label, text_escape(escaped, sizeof(escaped), value));
}

static void print_probe(FILE *out, const struct sched_probe *probe)
{
	if (probe->live)
		print_field(out, "probe:", "%s is live%s, and has run %" PRIu64 " times",
			    probe->name, probe->rests ? " but rests while no VM waits" : "",
			    probe->runs);
	else
		print_field(out, "probe:", "%s is unavailable: %s", probe->name, probe->why_not);
}

static void print_quota(FILE *out, const struct sched_quota *quota, const char *path)
{
	char id[32];

	snprintf(id, sizeof(id), "cgroup %" PRIu64, quota->cgroup_id);
	print_field(out, "quota:", "%s throttled %" PRIu64 " times, for %.1f s", path ?: id,
		    quota->nr_throttled, seconds(quota->throttled_ns));
}

static void print_affinity(FILE *out, const struct sched_affinity *affinity)
{
	print_field(out, "changes:", "%" PRIu64 ", of which %" PRIu64 " did harm and were undone",
		    affinity->nr_changes, affinity->nr_undone);
	array_for_each(thread, affinity->narrowed, affinity->nr_narrowed)
		print_field(out, "narrowed:", "thread %d of pid %d has CPUs %s out of %s",
			    thread->tid, thread->vm, cpus_format(&thread->cpus).text,
			    cpus_format(&thread->own_cpus).text);
}

static void print_of_vm(FILE *out, const char *label, const struct snapshot *snapshot,
			const struct sched_vm *vm, const char *text)
{
	const struct snapshot_vm *found = snapshot_find_vm(snapshot, vm->pid);

	if (*text && (found || vm->name[0]))
		print_field(out, label, "%s (pid %d) %s", found ? vm_caption(found).text : vm->name,
			    vm->pid, text);
	else if (*text)
		print_field(out, label, "pid %d %s", vm->pid, text);
}

bool report_status_names_vms(const struct snapshot *snapshot)
{
	array_for_each(vm, snapshot->sched.vms, snapshot->sched.nr_vms)
		if (vm->asked_reserve || vm->terms.limit || vm->credit.baseline ||
		    vm->terms.class == CLASS_SPARE)
			return true;
	return false;
}

static void print_terms(FILE *out, const struct snapshot *snapshot)
{
	const struct sched_report *sched = &snapshot->sched;

	array_for_each(vm, sched->vms, sched->nr_vms)
		print_of_vm(out, "reserve:", snapshot, vm,
			    terms_text_reserve(vm->asked_reserve, vm->terms.reserve,
					       vm->terms.limit, vm->uncounted)
				    .text);
	array_for_each(service, sched->services, sched->nr_services)
		print_field(
			out, "reserve:", "service %s %s", service->cgroup,
			terms_text_reserve(service->asked, service->granted, 0, sched->affinity.on)
				.text);
	if (snapshot_knows_free_to_reserve(snapshot))
		print_field(out, "free:", "%.2f CPUs can still be reserved",
			    (double)sched->free_to_reserve / RESERVE_CPU);
	array_for_each(vm, sched->vms, sched->nr_vms)
		print_of_vm(out, "limit:", snapshot, vm, terms_text_limit(vm).text);
	array_for_each(vm, sched->vms, sched->nr_vms)
		print_of_vm(out, "credit:", snapshot, vm, terms_text_credit(vm).text);
	array_for_each(vm, sched->vms, sched->nr_vms)
		if (vm->terms.class == CLASS_SPARE && !vm->uncounted && !vm->credit.is_spent)
			print_of_vm(out, "spare:", snapshot, vm,
				    "runs on cores that nobody else wants");
}

void report_status_table(const struct snapshot *snapshot, FILE *out)
{
	const struct daemon_state *daemon = &snapshot->daemon;

	print_field(out, "sched_ext:", "%s", snapshot->sched_ext);
	print_field(out, "scheduler:", "%s",
		    snapshot->scheduler[0] ? snapshot->scheduler : "the kernel's default");
	print_field(out, "active:", "%s", snapshot_is_active(snapshot) ? "yes" : "no");
	if (!snapshot->has_daemon) {
		print_field(out, "daemon:", "none answers");
		return;
	}

	print_field(out, "daemon:", "pid %d, version %s", daemon->pid, daemon->version);
	print_field(out, "backend:", "%s%s%s", daemon->backend,
		    daemon->backend_reason[0] ? ", since " : "", daemon->backend_reason);
	if (daemon->awaits == AWAITS_COOKIES)
		print_field(out, "waiting:",
			    "for the last core scheduling cookie to go: this kernel "
			    "would hang; Linux 7.2.4 has the fix");
	if (daemon->awaits == AWAITS_BOOT)
		print_field(out, "waiting:", "for the boot to end; see 'kvmsched doctor'");
	print_field(out, "mechanisms:", "%s", mechanism_list(daemon->mechanisms).text);
	print_field(out, "share by:", "%s", share_by_names[daemon->share_by]);
	if (daemon->lacks)
		print_field(out, "lacks:", "%s", mechanism_list(daemon->lacks).text);
	if (snapshot->sched.affinity.on)
		print_affinity(out, &snapshot->sched.affinity);
	print_terms(out, snapshot);
	print_field(out, "ejections:", "%u", daemon->ejections);
	print_field(out, "reloads:", "%u", daemon->reloads);
	if (daemon->reload_awaits)
		print_field(out, "reload:", "put off while the real-time thread %d fills a CPU",
			    daemon->reload_awaits);
	if (snapshot->sched.nr_late_tasks)
		print_field(out, "late tasks:",
			    "%" PRIu64 " began to run before there was memory to track them",
			    snapshot->sched.nr_late_tasks);
	if (daemon->last_exit[0])
		print_field(out, "last exit:", "%s", daemon->last_exit);
	if (daemon->config_error[0])
		print_field(out, "config:", "the last reload was refused: %s",
			    daemon->config_error);
	for (size_t i = 0; i < snapshot->sched.nr_probes; i++)
		print_probe(out, &snapshot->sched.probes[i]);
	for (int i = 0; i < NR_OVERFLOWS; i++) {
		if (snapshot->sched.overflows[i])
			print_field(out, "past limit:", "%s; see the log", overflow_name(i));
	}
	for (size_t i = 0; i < snapshot->sched.nr_quotas; i++)
		print_quota(out, &snapshot->sched.quotas[i], snapshot_quota_path(snapshot, i));
}

struct layout {
	int vmm_width;
	int nr_counters; /* the first so many */
	struct terms_columns terms;
};

static size_t width_of(struct layout layout)
{
	return strlen("    PID   VCPUS  ") + layout.vmm_width +
	       (size_t)layout.nr_counters * (COUNTER_WIDTH + 1) +
	       strlen(terms_titles(layout.terms).text) + layout.terms.name_width;
}

static struct layout lay_out(const struct snapshot *snapshot)
{
	struct layout layout = { strlen("VMM"),
				 snapshot->has_daemon && !snapshot->sched.affinity.on ? NR_COUNTERS
										      : 0,
				 terms_columns(snapshot) };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		layout.vmm_width = (int)greater(layout.vmm_width, strlen(vm->identity.vmm));
	while (layout.nr_counters && width_of(layout) > TABLE_WIDTH)
		layout.nr_counters--;
	return layout;
}

static void print_counters(FILE *out, const struct vm_counters *counters, int nr)
{
	const struct role_times *vcpus = &counters->roles[ROLE_VCPU];
	double values[NR_COUNTERS] = { seconds(vcpus->run_ns), seconds(vcpus->wait_ns),
				       (double)counters->spins };

	for (int i = 0; i < NR_BOOST_REASONS; i++)
		values[NR_COUNTERS - 1] += (double)counters->boosts[i];
	for (int i = 0; i < nr; i++) {
		const bool is_time = i < 2;

		fprintf(out, " %*.*f%s", COUNTER_WIDTH - is_time, is_time, values[i],
			is_time ? "s" : "");
	}
}

/* The name comes last, where neither its length nor its script can upset the columns. */
static void print_vm(FILE *out, const struct snapshot_vm *vm, struct layout layout)
{
	char escaped[TEXT_ESCAPED_SIZE(sizeof(struct vm_caption))];

	fprintf(out, "%7d  %-*s %5zu", vm->pid, layout.vmm_width,
		text_escape(escaped, sizeof(escaped), vm->identity.vmm), vm->nr_vcpus);
	if (vm->sched)
		print_counters(out, &vm->sched->counters, layout.nr_counters);
	for (int i = 0; !vm->sched && i < layout.nr_counters; i++)
		fprintf(out, " %*s", COUNTER_WIDTH, "-");
	fprintf(out, "%s  %s\n", terms_cells(vm, layout.terms).text,
		text_escape(escaped, sizeof(escaped), vm_caption(vm).text));
}

void report_vms_table(const struct snapshot *snapshot, FILE *out)
{
	static const char *const counters[NR_COUNTERS] = { "RUN", "WAIT", "SPINS", "BOOSTS" };
	const struct layout layout = lay_out(snapshot);

	if (!snapshot->nr_vms) {
		fputs("No virtual machines found.\n", out);
		return;
	}

	fprintf(out, "%7s  %-*s %5s", "PID", layout.vmm_width, "VMM", "VCPUS");
	array_for_each(title, counters, layout.nr_counters)
		fprintf(out, " %*s", COUNTER_WIDTH, *title);
	fprintf(out, "%s  NAME\n", terms_titles(layout.terms).text);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (!vm->is_left_out)
			print_vm(out, vm, layout);
}
