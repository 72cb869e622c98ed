// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each carry_ function lists the members of one object, for writing and for reading alike. A member
 * that is added must be optional, because a new client may meet an old daemon or an old history.
 */
#include "report/daemon_json.h"

#include <errno.h>

#include "base/array.h"
#include "base/cpus.h"
#include "report/pack.h"
#include "report/wire.h"

static void carry_probes(struct wire list, struct sched_report *sched)
{
	if (list.reads)
		sched->nr_probes = lesser(json_array_size(list.value), SCHED_MAX_PROBES);
	array_for_each(probe, sched->probes, sched->nr_probes) {
		const struct wire w = wire_item(list, probe - sched->probes);

		WIRE_TEXT(w, "name", probe->name, WIRE_REQUIRED);
		wire_flag(w, "live", &probe->live);
		WIRE_TEXT(w, "why_not", probe->why_not, WIRE_NULLABLE);
		WIRE_NUMBER(w, "runs", probe->runs, WIRE_OPTIONAL);
		wire_flag(w, "rests", &probe->rests);
	}
}

static void carry_overflows(struct wire w, struct sched_report *sched)
{
	const char *names[NR_OVERFLOWS];
	unsigned int set = 0;

	for (int i = 0; i < NR_OVERFLOWS; i++) {
		names[i] = overflow_name(i);
		set |= (unsigned int)sched->overflows[i] << i;
	}
	wire_set(w, "past_limits", &set, names, NR_OVERFLOWS, WIRE_OPTIONAL);
	for (int i = 0; w.reads && i < NR_OVERFLOWS; i++)
		sched->overflows[i] = set & 1U << i;
}

static void carry_quotas(struct wire list, struct snapshot *snapshot)
{
	struct sched_report *sched = &snapshot->sched;
	struct sched_quota *quotas = WIRE_ITEMS(list, sched->quotas, sched->nr_quotas);

	for (size_t i = 0; i < sched->nr_quotas; i++) {
		const struct wire w = wire_item(list, i);

		wire_put(w, "cgroup", pack_optional_text(snapshot_quota_path(snapshot, i)));
		WIRE_NUMBER(w, "cgroup_id", quotas[i].cgroup_id, WIRE_REQUIRED);
		WIRE_NUMBER(w, "nr_throttled", quotas[i].nr_throttled, WIRE_REQUIRED);
		WIRE_NUMBER(w, "throttled_ns", quotas[i].throttled_ns, WIRE_REQUIRED);
	}
}

static void carry_affinity(struct wire w, struct sched_affinity *affinity)
{
	struct sched_narrowed *threads;
	struct wire list;

	if (!w.value)
		return;
	WIRE_NUMBER(w, "changes", affinity->nr_changes, WIRE_REQUIRED);
	WIRE_NUMBER(w, "undone", affinity->nr_undone, WIRE_REQUIRED);
	list = wire_list(w, "narrowed", WIRE_REQUIRED);
	threads = WIRE_ITEMS(list, affinity->narrowed, affinity->nr_narrowed);
	for (size_t i = 0; i < affinity->nr_narrowed; i++) {
		const struct wire thread = wire_item(list, i);

		WIRE_NUMBER(thread, "pid", threads[i].vm, WIRE_REQUIRED);
		WIRE_NUMBER(thread, "tid", threads[i].tid, WIRE_REQUIRED);
		wire_cpu_list(thread, "cpus", &threads[i].cpus, 0);
		wire_cpu_list(thread, "own_cpus", &threads[i].own_cpus, 0);
	}
}

static void carry_reserve(struct wire w, unsigned int *asked, unsigned int *granted)
{
	wire_amount(w, "reserve", asked, 0);
	wire_amount(w, "reserved", granted, 0);
}

static void carry_pid_and_name(struct wire w, struct sched_vm *vm)
{
	WIRE_NUMBER(w, "pid", vm->pid, WIRE_REQUIRED);
	WIRE_TEXT(w, "name", vm->name, WIRE_OPTIONAL | WIRE_NULLABLE);
}

/* They repeat what the VMs say, so a reader passes over them. */
static void write_reservations(struct wire list, struct sched_report *sched)
{
	array_for_each(vm, sched->vms, list.reads ? 0 : sched->nr_vms) {
		struct wire w;

		if (!vm->asked_reserve)
			continue;
		w = wire_item(list, json_array_size(list.value));
		carry_pid_and_name(w, vm);
		carry_reserve(w, &vm->asked_reserve, &vm->terms.reserve);
	}
}

static void carry_services(struct wire list, struct sched_report *sched)
{
	struct sched_service *services = WIRE_ITEMS(list, sched->services, sched->nr_services);

	for (size_t i = 0; i < sched->nr_services; i++) {
		const struct wire w = wire_item(list, i);

		WIRE_TEXT(w, "cgroup", services[i].cgroup, WIRE_REQUIRED);
		carry_reserve(w, &services[i].asked, &services[i].granted);
	}
}

static void carry_decisions(struct wire w, struct decisions *decisions)
{
	struct wire moves;

	if (!w.value)
		return;
	WIRE_NUMBER(w, "plans", decisions->plans, WIRE_REQUIRED);
	WIRE_NUMBER(w, "planner_ns", decisions->planner_ns, WIRE_REQUIRED);
	WIRE_NUMBER(w, "misfits", decisions->misfits, WIRE_REQUIRED);
	WIRE_NUMBER(w, "cut_ins", decisions->cut_ins, WIRE_REQUIRED);
	moves = wire_object(w, "moves", NULL);
	for (int i = 0; i < NR_DISTANCES; i++)
		WIRE_NUMBER(moves, distance_names[i], decisions->moves[i], WIRE_REQUIRED);
}

static void carry_daemon(struct wire w, struct snapshot *snapshot)
{
	struct daemon_state *daemon = &snapshot->daemon;
	struct sched_report *sched = &snapshot->sched;

	WIRE_NUMBER(w, "pid", daemon->pid, WIRE_REQUIRED);
	WIRE_TEXT(w, "version", daemon->version, WIRE_REQUIRED);
	WIRE_TEXT(w, "backend", daemon->backend, WIRE_REQUIRED);
	wire_set(w, "mechanisms", &daemon->mechanisms, mechanism_names, NR_MECHANISMS,
		 WIRE_REQUIRED);
	WIRE_TEXT(w, "backend_reason", daemon->backend_reason, WIRE_OPTIONAL | WIRE_NULLABLE);
	WIRE_CHOICE(w, "share_by", daemon->share_by, share_by_names);
	wire_set(w, "lacks", &daemon->lacks, mechanism_names, NR_MECHANISMS, WIRE_OPTIONAL);
	carry_affinity(wire_object(w, "affinity", &sched->affinity.on), &sched->affinity);
	WIRE_CHOICE(w, "awaits", daemon->awaits, awaited_names);
	WIRE_NUMBER(w, "ejections", daemon->ejections, WIRE_REQUIRED);
	WIRE_NUMBER(w, "reloads", daemon->reloads, WIRE_REQUIRED);
	WIRE_NUMBER(w, "step_downs", daemon->step_downs, WIRE_OPTIONAL);
	WIRE_NUMBER(w, "reload_awaits", daemon->reload_awaits, WIRE_OPTIONAL | WIRE_NULLABLE);
	WIRE_NUMBER(w, "late_tasks", sched->nr_late_tasks, WIRE_OPTIONAL);
	WIRE_TEXT(w, "last_exit", daemon->last_exit, WIRE_NULLABLE);
	WIRE_TEXT(w, "config_error", daemon->config_error, WIRE_NULLABLE);
	WIRE_TEXT(w, "config_path", daemon->config_path, WIRE_OPTIONAL | WIRE_NULLABLE);
	WIRE_NUMBER(w, "config_digest", daemon->config_digest, WIRE_OPTIONAL);
	WIRE_NUMBER(w, "config_reads", daemon->config_reads, WIRE_OPTIONAL);
	write_reservations(wire_list(w, "reservations", WIRE_OPTIONAL), sched);
	carry_services(wire_list(w, "services", WIRE_OPTIONAL), sched);
	wire_amount(w, "free_to_reserve", &sched->free_to_reserve, 0);
	carry_probes(wire_list(w, "probes", WIRE_REQUIRED), sched);
	carry_decisions(wire_object(w, "decisions", &sched->counts_decisions), &sched->decisions);
	carry_overflows(w, sched);
	carry_quotas(wire_list(w, "quotas", WIRE_REQUIRED), snapshot);
}

static void carry_counters(struct wire w, struct vm_counters *counters)
{
	struct wire boosts, roles;

	WIRE_NUMBER(w, "spins", counters->spins, WIRE_REQUIRED);
	WIRE_NUMBER(w, "misses", counters->misses, WIRE_REQUIRED);
	WIRE_NUMBER(w, "ipis", counters->ipis, WIRE_REQUIRED);
	boosts = wire_object(w, "boosts", NULL);
	for (int i = 0; i < NR_BOOST_REASONS; i++)
		WIRE_NUMBER(boosts, boost_reason_names[i], counters->boosts[i], WIRE_REQUIRED);
	wire_numbers(wire_list(w, "waits", WIRE_REQUIRED), counters->waits, NR_WAIT_BUCKETS);
	roles = wire_object(w, "roles", NULL);
	for (int i = 0; i < NR_ROLES; i++) {
		const struct wire role = wire_object(roles, role_names[i], NULL);

		WIRE_NUMBER(role, "run_ns", counters->roles[i].run_ns, WIRE_REQUIRED);
		WIRE_NUMBER(role, "wait_ns", counters->roles[i].wait_ns, WIRE_REQUIRED);
		WIRE_NUMBER(role, "throttled_ns", counters->roles[i].throttled_ns, WIRE_REQUIRED);
	}
}

static void carry_vcpu(struct wire w, struct sched_vcpu *vcpu, bool is_known)
{
	WIRE_NUMBER(w, "index", vcpu->index, WIRE_REQUIRED);
	WIRE_NUMBER(w, "tid", vcpu->tid, WIRE_NULLABLE);
	if (!is_known)
		return;
	WIRE_NUMBER(w, "id", vcpu->id, WIRE_REQUIRED);
	WIRE_NUMBER(w, "spins", vcpu->spins, WIRE_REQUIRED);
	WIRE_NUMBER(w, "boosts", vcpu->boosts, WIRE_REQUIRED);
}

static void carry_numa(struct wire w, struct sched_numa *numa)
{
	cpu_set_t nodes = cpus_from_word(numa->nodes);

	if (!w.value)
		return;
	wire_cpu_list(w, "home", &nodes, WIRE_NULLABLE);
	wire_flag(w, "moving", &numa->is_moving);
	WIRE_NUMBER(w, "moved_bytes", numa->moved_bytes, WIRE_OPTIONAL);
	WIRE_TEXT(w, "why_not", numa->why_not, WIRE_OPTIONAL | WIRE_NULLABLE);
	if (w.reads)
		numa->nodes = cpus_first_word(&nodes);
}

/* The document has one baseline, where a VM has that of its credit and that of its terms. */
static void carry_credit(struct wire w, struct sched_vm *vm)
{
	unsigned int baseline = sched_vm_baseline(vm);
	bool has_credit = vm->credit.baseline;
	struct wire credit;

	wire_amount(w, "baseline", &baseline, WIRE_NULLABLE);
	credit = wire_object(w, "credit", &has_credit);
	if (w.reads) {
		vm->terms.baseline = vm->terms.class == CLASS_SPARE ? baseline : 0;
		vm->credit.baseline = has_credit ? baseline : 0;
	}
	if (!credit.value)
		return;
	wire_real(credit, "balance_seconds", &vm->credit.balance_s);
	wire_real(credit, "full_seconds", &vm->credit.full_s);
	wire_flag(credit, "spent", &vm->credit.is_spent);
}

static void carry_terms_and_counters(struct wire w, struct sched_vm *vm)
{
	bool is_counted = !vm->uncounted;
	struct wire counters;

	WIRE_CHOICE(w, "class", vm->terms.class, class_names);
	wire_flag(w, "opted_out", &vm->terms.opted_out);
	wire_flag(w, "whole_cores", &vm->terms.whole_cores);
	carry_reserve(w, &vm->asked_reserve, &vm->terms.reserve);
	wire_amount(w, "limit", &vm->terms.limit, WIRE_NULLABLE);
	carry_credit(w, vm);
	carry_numa(wire_object(w, "numa", &vm->numa.is_known), &vm->numa);
	counters = wire_object(w, "counters", &is_counted);
	/* Counters that are missing, and not null, are an error. */
	if (w.reads)
		vm->uncounted = json_is_null(wire_get(w, "counters"));
	if (!vm->uncounted && !w.writes_nulls)
		carry_counters(counters, &vm->counters);
}

static void carry_vm(struct wire w, struct sched_vm *vm)
{
	struct sched_vcpu *vcpus;
	struct wire list;

	carry_pid_and_name(w, vm);
	list = wire_list(w, "vcpus", WIRE_REQUIRED);
	vcpus = WIRE_ITEMS(list, vm->vcpus, vm->nr_vcpus);
	for (size_t i = 0; i < vm->nr_vcpus; i++)
		carry_vcpu(wire_item(list, i), &vcpus[i], true);
	carry_terms_and_counters(w, vm);
}

static void carry_document(struct wire w, struct snapshot *snapshot)
{
	struct sched_report *sched = &snapshot->sched;
	struct sched_vm *vms;
	struct wire list;

	carry_daemon(wire_object(w, "daemon", NULL), snapshot);
	list = wire_list(w, "vms", WIRE_REQUIRED);
	vms = WIRE_ITEMS(list, sched->vms, sched->nr_vms);
	for (size_t i = 0; i < sched->nr_vms; i++)
		carry_vm(wire_item(list, i), &vms[i]);
}

/* It lasts until the end of the block. Since it changes nothing, a const may be cast away for it.
 */
#define WRITER(object) ((struct wire){ .value = (object), .err = &(int){ 0 } })

static json_t *result_of(struct wire w)
{
	if (!*w.err)
		return w.value;
	json_decref(w.value);
	return NULL;
}

char *report_daemon_json(const struct snapshot *snapshot)
{
	const struct wire w = WRITER(new_document());

	carry_document(w, (struct snapshot *)snapshot);
	return finish_document(result_of(w));
}

int report_parse_daemon_json(const char *text, size_t size, struct snapshot *snapshot)
{
	json_auto_t *document = json_loadb(text, size, 0, NULL);
	AUTO(snapshot_free) struct snapshot parsed = { 0 };
	int err = 0;
	const struct wire w = { .value = document, .reads = true, .err = &err };
	uint64_t schema;

	WIRE_NUMBER(w, "schema", schema, WIRE_REQUIRED);
	if (err || schema != REPORT_SCHEMA)
		return err ?: -EPROTONOSUPPORT;
	carry_document(w, &parsed);
	if (err)
		return err;
	snapshot->has_daemon = true;
	snapshot->daemon = parsed.daemon;
	snapshot->sched = TAKE(parsed.sched);
	return 0;
}

json_t *daemon_json_state(const struct snapshot *snapshot)
{
	const struct wire w = WRITER(json_object());

	carry_daemon(w, (struct snapshot *)snapshot);
	return result_of(w);
}

json_t *daemon_json_decisions(struct decisions decisions)
{
	const struct wire w = WRITER(json_object());

	carry_decisions(w, &decisions);
	return result_of(w);
}

json_t *daemon_json_vcpu(unsigned int index, pid_t tid, const struct sched_vcpu *known)
{
	const struct wire w = WRITER(json_object());
	struct sched_vcpu vcpu = known ? *known : (struct sched_vcpu){ 0 };

	vcpu.index = index;
	vcpu.tid = tid;
	carry_vcpu(w, &vcpu, known);
	return result_of(w);
}

json_t *daemon_json_put_terms_and_counters(json_t *object, const struct sched_vm *known)
{
	struct wire w = WRITER(object);
	struct sched_vm unknown = { 0 };

	w.writes_nulls = !known;
	carry_terms_and_counters(w, known ? (struct sched_vm *)known : &unknown);
	return result_of(w);
}
