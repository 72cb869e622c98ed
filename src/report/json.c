// SPDX-License-Identifier: GPL-2.0-only
#include "report/json.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "report/pack.h"
#include "stats/names.h"

static json_t *pack_probes(const struct sched_report *sched)
{
	json_t *probes = json_array();

	for (size_t i = 0; i < sched->nr_probes; i++) {
		const struct sched_probe *probe = &sched->probes[i];
		json_t *object = json_object();

		object = put(object, "name", pack_text(probe->name));
		object = put(object, "live", json_boolean(probe->live));
		object = put(object, "why_not", pack_optional_text(probe->why_not));
		object = put(object, "runs", pack_u64(probe->runs));
		probes = append(probes, object);
	}
	return probes;
}

static json_t *pack_overflows(const struct sched_report *sched)
{
	json_t *names = json_array();

	for (int i = 0; i < NR_OVERFLOWS; i++) {
		if (sched->overflows[i])
			names = append(names, json_string(overflow_name(i)));
	}
	return names;
}

static json_t *pack_quotas(const struct snapshot *snapshot)
{
	json_t *quotas = json_array();

	for (size_t i = 0; i < snapshot->sched.nr_quotas; i++) {
		const struct sched_quota *quota = &snapshot->sched.quotas[i];
		json_t *object = json_object();

		object =
			put(object, "cgroup", pack_optional_text(snapshot_quota_path(snapshot, i)));
		object = put(object, "cgroup_id", pack_u64(quota->cgroup_id));
		object = put(object, "nr_throttled", pack_u64(quota->nr_throttled));
		object = put(object, "throttled_ns", pack_u64(quota->throttled_ns));
		quotas = append(quotas, object);
	}
	return quotas;
}

static json_t *pack_affinity(const struct sched_affinity *affinity)
{
	json_t *object = json_object(), *threads = json_array();

	array_for_each(narrowed, affinity->narrowed, affinity->nr_narrowed) {
		json_t *thread = json_object();

		thread = put(thread, "pid", json_integer(narrowed->vm));
		thread = put(thread, "tid", json_integer(narrowed->tid));
		thread = put(thread, "cpus", json_string(cpus_format(&narrowed->cpus).text));
		thread =
			put(thread, "own_cpus", json_string(cpus_format(&narrowed->own_cpus).text));
		threads = append(threads, thread);
	}
	object = put(object, "changes", pack_u64(affinity->nr_changes));
	object = put(object, "undone", pack_u64(affinity->nr_undone));
	return put(object, "narrowed", threads);
}

static json_t *put_reserve(json_t *object, unsigned int asked, unsigned int granted)
{
	return put(put(object, "reserve", pack_cpus(asked)), "reserved", pack_cpus(granted));
}

static json_t *pack_reservations(const struct sched_report *sched)
{
	json_t *list = json_array();

	array_for_each(vm, sched->vms, sched->nr_vms) {
		json_t *object;

		if (!vm->asked_reserve)
			continue;
		object = put(json_object(), "pid", json_integer(vm->pid));
		object = put(object, "name", pack_optional_text(vm->name));
		list = append(list, put_reserve(object, vm->asked_reserve, vm->terms.reserve));
	}
	return list;
}

static json_t *pack_services(const struct sched_report *sched)
{
	json_t *list = json_array();

	array_for_each(service, sched->services, sched->nr_services) {
		json_t *object = put(json_object(), "cgroup", pack_text(service->cgroup));

		list = append(list, put_reserve(object, service->asked, service->granted));
	}
	return list;
}

static json_t *pack_daemon(const struct snapshot *snapshot)
{
	const struct sched_affinity *affinity = &snapshot->sched.affinity;
	const struct daemon_state *daemon = &snapshot->daemon;
	json_t *object = json_object();

	object = put(object, "pid", json_integer(daemon->pid));
	object = put(object, "version", pack_text(daemon->version));
	object = put(object, "backend", pack_text(daemon->backend));
	object = put(object, "mechanisms", pack_mechanisms(daemon->mechanisms));
	object = put(object, "backend_reason", pack_optional_text(daemon->backend_reason));
	object = put(object, "share_by", json_string(share_by_names[daemon->share_by]));
	object = put(object, "lacks", pack_mechanisms(daemon->lacks));
	object = put(object, "affinity", affinity->on ? pack_affinity(affinity) : json_null());
	object = put(object, "awaits", pack_optional_text(awaited_names[daemon->awaits]));
	object = put(object, "ejections", json_integer(daemon->ejections));
	object = put(object, "reloads", json_integer(daemon->reloads));
	object = put(object, "step_downs", json_integer(daemon->step_downs));
	object = put(object, "reload_awaits", pack_optional_number(daemon->reload_awaits));
	object = put(object, "late_tasks", pack_u64(snapshot->sched.nr_late_tasks));
	object = put(object, "last_exit", pack_optional_text(daemon->last_exit));
	object = put(object, "config_error", pack_optional_text(daemon->config_error));
	object = put(object, "config_path", pack_optional_text(daemon->config_path));
	object = put(object, "config_digest", json_integer(daemon->config_digest));
	object = put(object, "config_reads", json_integer(daemon->config_reads));
	object = put(object, "reservations", pack_reservations(&snapshot->sched));
	object = put(object, "services", pack_services(&snapshot->sched));
	object = put(object, "free_to_reserve", pack_cpus(snapshot->sched.free_to_reserve));
	object = put(object, "probes", pack_probes(&snapshot->sched));
	object = put(object, "decisions",
		     snapshot->sched.counts_decisions ? pack_decisions(&snapshot->sched.decisions)
						      : json_null());
	object = put(object, "past_limits", pack_overflows(&snapshot->sched));
	return put(object, "quotas", pack_quotas(snapshot));
}

static json_t *pack_role(const struct role_times *times)
{
	json_t *object = json_object();

	object = put(object, "run_ns", pack_u64(times->run_ns));
	object = put(object, "wait_ns", pack_u64(times->wait_ns));
	return put(object, "throttled_ns", pack_u64(times->throttled_ns));
}

static json_t *pack_counters(const struct vm_counters *counters)
{
	json_t *object = json_object(), *boosts = json_object(), *roles = json_object();
	json_t *waits = json_array();

	for (int i = 0; i < NR_BOOST_REASONS; i++)
		boosts = put(boosts, boost_reason_names[i], pack_u64(counters->boosts[i]));
	for (int i = 0; i < NR_ROLES; i++)
		roles = put(roles, role_names[i], pack_role(&counters->roles[i]));
	for (int i = 0; i < NR_WAIT_BUCKETS; i++)
		waits = append(waits, pack_u64(counters->waits[i]));

	object = put(object, "spins", pack_u64(counters->spins));
	object = put(object, "misses", pack_u64(counters->misses));
	object = put(object, "ipis", pack_u64(counters->ipis));
	object = put(object, "boosts", boosts);
	object = put(object, "waits", waits);
	return put(object, "roles", roles);
}

static json_t *pack_vcpu(unsigned int index, pid_t tid, const struct sched_vcpu *sched)
{
	json_t *object = json_object();

	object = put(object, "index", json_integer(index));
	object = put(object, "tid", tid ? json_integer(tid) : json_null());
	if (!sched)
		return object;
	object = put(object, "id", json_integer(sched->id));
	object = put(object, "spins", pack_u64(sched->spins));
	return put(object, "boosts", pack_u64(sched->boosts));
}

static json_t *pack_numa(const struct sched_numa *numa)
{
	const cpu_set_t nodes = cpus_from_word(numa->nodes);
	json_t *object = put(json_object(), "home", pack_optional_text(cpus_format(&nodes).text));

	object = put(object, "moving", json_boolean(numa->is_moving));
	object = put(object, "moved_bytes", pack_u64(numa->moved_bytes));
	return put(object, "why_not", pack_optional_text(numa->why_not));
}

static json_t *pack_optional_cpus(unsigned int amount)
{
	return amount ? pack_cpus(amount) : json_null();
}

static json_t *pack_credit(const struct sched_credit *credit)
{
	return json_pack("{s:f, s:f, s:b}", "balance_seconds", credit->balance_s, "full_seconds",
			 credit->full_s, "spent", credit->is_spent);
}

/* @known is NULL for a VM that the daemon does not know. */
static json_t *put_terms(json_t *object, const struct sched_vm *known)
{
	const struct terms *terms = known ? &known->terms : NULL;

	object = put(object, "class", terms ? json_string(class_names[terms->class]) : json_null());
	object = put(object, "opted_out", terms ? json_boolean(terms->opted_out) : json_null());
	object = put(object, "whole_cores", terms ? json_boolean(terms->whole_cores) : json_null());
	object = put(object, "reserve", terms ? pack_cpus(known->asked_reserve) : json_null());
	object = put(object, "reserved", terms ? pack_cpus(terms->reserve) : json_null());
	object = put(object, "limit", pack_optional_cpus(terms ? terms->limit : 0));
	object = put(object, "baseline", pack_optional_cpus(known ? sched_vm_baseline(known) : 0));
	object = put(object, "credit",
		     known && known->credit.baseline ? pack_credit(&known->credit) : json_null());
	return put(object, "numa",
		   known && known->numa.is_known ? pack_numa(&known->numa) : json_null());
}

/* A figure that is unavailable is null, and has its reason under "unavailable". */
static json_t *put_figures(json_t *object, const struct figure *figures, unsigned int which)
{
	json_t *reasons = json_object();

	for (int i = 0; i < NR_FIGURES; i++) {
		const char *why_not = figures[i].why_not;

		if (!(which & 1U << i))
			continue;
		object = put(object, figure_names[i],
			     why_not ? json_null() : json_real(figures[i].value));
		if (why_not)
			reasons = put(reasons, figure_names[i], json_string(why_not));
	}
	return put(object, "unavailable", reasons);
}

static json_t *pack_thread(const struct snapshot_vm *vm, const struct snapshot_thread *thread,
			   bool with_figures)
{
	const bool is_vcpu = thread->kind == THREAD_VCPU;
	json_t *object = json_object();

	object = put(object, "tid", json_integer(thread->tid));
	object = put(object, "name", pack_text(thread->name));
	object = put(object, "kind", json_string(thread_kind_names[thread->kind]));
	object = put(object, "vcpu",
		     is_vcpu ? json_integer(vm->vcpus[thread->vcpu].index) : json_null());
	object = put(object, "cpu", json_integer(thread->look.cpu));
	object = put(object, "runnable", json_boolean(thread->look.runnable));
	object = put(object, "allowed_cpus", pack_optional_text(cpus_format(&thread->cpus).text));
	object = put(object, "realtime", json_boolean(thread->look.realtime));
	object =
		put(object, "cgroup",
		    pack_optional_text(
			    thread->cgroup == NO_CGROUP ? NULL : vm->cgroups[thread->cgroup].path));
	if (!with_figures)
		return object;
	return put_figures(object, thread->figures, is_vcpu ? VCPU_FIGURES : THREAD_FIGURES);
}

static json_t *pack_cgroups(const struct snapshot_vm *vm)
{
	json_t *groups = json_array();

	array_for_each(group, vm->cgroups, vm->nr_cgroups) {
		json_t *object = json_object();

		object = put(object, "path", pack_text(group->path));
		object = put(object, "weight", pack_optional_number(group->weight));
		object = put(object, "quota_us", pack_optional_number(group->quota_us));
		object = put(object, "period_us",
			     pack_optional_number(group->quota_us ? group->period_us : 0));
		groups = append(groups, object);
	}
	return groups;
}

static json_t *pack_vm(const struct snapshot_vm *vm, bool with_figures)
{
	json_t *object = json_object(), *vcpus = json_array(), *threads = json_array();

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		vcpus = append(vcpus, pack_vcpu(vcpu->index, vcpu->tid, vcpu->sched));
	array_for_each(thread, vm->threads, vm->nr_threads)
		threads = append(threads, pack_thread(vm, thread, with_figures));

	object = put(object, "name", pack_text(vm->identity.name));
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "vmm", pack_text(vm->identity.vmm));
	object = put(object, "accel", json_string(vm->emulated ? "tcg" : "kvm"));
	object = put(object, "manager", pack_optional_text(manager_names[vm->identity.manager]));
	object = put(object, "id", pack_optional_text(vm->identity.id));
	object = put(put_aliases(object, vm), "tags", pack_tags(vm->tags));
	object = put(object, "memory_bytes", pack_u64(vm->memory_bytes));
	object = put(object, "passthrough", json_boolean(vm->has_device));
	object = put(object, "vcpus", vcpus);
	object = put(object, "threads", threads);
	object = put(object, "cgroup_version",
		     vm->cgroups_unreadable ? json_null() : json_integer(vm->cgroup_v1 ? 1 : 2));
	object = put(object, "cgroups", pack_cgroups(vm));
	object = put(object, "source", json_string(vm->sched ? "scheduler" : "proc"));
	object = put_terms(object, vm->sched ?: vm->steered);
	object = put(object, "counters",
		     vm->sched ? pack_counters(&vm->sched->counters) : json_null());
	return with_figures ? put_figures(object, vm->figures, ALL_FIGURES) : object;
}

/* Adds "vms" last, one at a time: Jansson's tree of all would be ten times the size of the text. */
static char *finish_with_vms(json_t *document, const struct snapshot *snapshot, bool with_figures)
{
	AUTO_FREE char *head = finish_document(put(document, "vms", json_array())), *text = NULL;
	size_t size;
	FILE *out = head ? open_memstream(&text, &size) : NULL;
	const char *separator = "";
	int failed = 0;

	if (!out)
		return NULL;
	fwrite(head, strlen(head) - strlen("]}"), 1, out);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		AUTO_FREE char *item = NULL;

		if (vm->is_left_out)
			continue;
		item = finish_document(pack_vm(vm, with_figures));
		fprintf(out, "%s%s", separator, item ?: "");
		separator = ",";
		failed |= !item;
	}
	fputs("]}", out);
	failed |= ferror(out);
	return fclose(out) || failed ? NULL : TAKE(text);
}

static json_t *pack_sched_vm(const struct sched_vm *vm)
{
	json_t *object = json_object(), *vcpus = json_array();

	for (size_t i = 0; i < vm->nr_vcpus; i++) {
		const struct sched_vcpu *vcpu = &vm->vcpus[i];

		vcpus = append(vcpus, pack_vcpu(vcpu->index, vcpu->tid, vcpu));
	}
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "name", pack_optional_text(vm->name));
	object = put(object, "vcpus", vcpus);
	object = put_terms(object, vm);
	return put(object, "counters", vm->uncounted ? json_null() : pack_counters(&vm->counters));
}

char *report_status_json(const struct snapshot *snapshot)
{
	json_t *document = new_document(), *kernel = json_object();

	kernel = put(kernel, "sched_ext", pack_text(snapshot->sched_ext));
	kernel = put(kernel, "scheduler", pack_optional_text(snapshot->scheduler));

	document = put(document, "kernel", kernel);
	document = put(document, "active", json_boolean(snapshot_is_active(snapshot)));
	document =
		put(document, "daemon", snapshot->has_daemon ? pack_daemon(snapshot) : json_null());
	return finish_document(document);
}

char *report_vms_json(const struct snapshot *snapshot)
{
	return finish_with_vms(new_document(), snapshot, false);
}

char *report_top_json(const struct snapshot *snapshot)
{
	json_t *document = put_time(new_document(), snapshot);

	document = put(document, "active", json_boolean(snapshot_is_active(snapshot)));
	document = put(document, "cpus", pack_optional_text(cpus_format(&snapshot->online).text));
	document = put(document, "denied_processes", pack_u64(snapshot->nr_denied));
	document = put(document, "unattributed_threads", pack_u64(snapshot->nr_strays));
	return finish_with_vms(document, snapshot, true);
}

char *report_daemon_json(const struct snapshot *snapshot)
{
	json_t *document = put(new_document(), "daemon", pack_daemon(snapshot));
	json_t *vms = json_array();

	for (size_t i = 0; i < snapshot->sched.nr_vms; i++)
		vms = append(vms, pack_sched_vm(&snapshot->sched.vms[i]));
	return finish_document(put(document, "vms", vms));
}
