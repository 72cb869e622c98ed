// SPDX-License-Identifier: GPL-2.0-only
#include "report/json_parse.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/text.h"
#include "report/json.h"
#include "stats/names.h"

/* The first error is kept and later reads give zeroes, so only the end result needs checking. */
struct parser {
	int err;
};

static void require(struct parser *parser, bool condition, int err)
{
	if (!condition && !parser->err)
		parser->err = err;
}

/* A null reads as 0. */
static uint64_t get_number(struct parser *parser, const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	require(parser, json_is_integer(value) || json_is_null(value), -EBADMSG);
	return json_integer_value(value);
}

/* A null reads as an empty string. */
static void get_text(struct parser *parser, const json_t *object, const char *key, char *buffer,
		     size_t size)
{
	const json_t *value = json_object_get(object, key);

	require(parser, json_is_string(value) || json_is_null(value), -EBADMSG);
	text_copy(buffer, size, json_string_value(value) ?: "");
}

static const json_t *get_array(struct parser *parser, const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	require(parser, json_is_array(value), -EBADMSG);
	return value;
}

static void *allocate_for(struct parser *parser, const json_t *array, size_t item_size,
			  size_t *ret_nr)
{
	size_t nr = json_array_size(array);
	void *items = nr ? calloc(nr, item_size) : NULL;

	require(parser, items || !nr, -ENOMEM);
	*ret_nr = items ? nr : 0;
	return items;
}

static unsigned int parse_mechanisms(const json_t *names)
{
	unsigned int mechanisms = 0;

	for (size_t i = 0; i < json_array_size(names); i++)
		mechanisms |=
			mechanism_from_name(json_string_value(json_array_get(names, i)) ?: "");
	return mechanisms;
}

/* For fields that an older daemon does not send. */
static const char *optional_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* The first of the names stands for any other. */
static int find_name(const json_t *object, const char *key, const char *const *names, int nr_names)
{
	while (--nr_names && strcmp(optional_text(object, key), names[nr_names]) != 0)
		continue;
	return nr_names;
}

static void parse_state(struct parser *parser, const json_t *object, struct daemon_state *state)
{
	state->pid = get_number(parser, object, "pid");
	get_text(parser, object, "version", state->version, sizeof(state->version));
	get_text(parser, object, "backend", state->backend, sizeof(state->backend));
	state->awaits = find_name(object, "awaits", awaited_names, NR_AWAITED);
	state->ejections = get_number(parser, object, "ejections");
	state->reloads = get_number(parser, object, "reloads");
	state->step_downs = json_integer_value(json_object_get(object, "step_downs"));
	state->reload_awaits = json_integer_value(json_object_get(object, "reload_awaits"));
	get_text(parser, object, "last_exit", state->last_exit, sizeof(state->last_exit));
	get_text(parser, object, "config_error", state->config_error, sizeof(state->config_error));
	text_copy(state->config_path, sizeof(state->config_path),
		  optional_text(object, "config_path"));
	state->config_digest = json_integer_value(json_object_get(object, "config_digest"));
	state->config_reads = json_integer_value(json_object_get(object, "config_reads"));
	state->mechanisms = parse_mechanisms(get_array(parser, object, "mechanisms"));
	state->share_by = find_name(object, "share_by", share_by_names, NR_SHARE_RULES);
	state->lacks = parse_mechanisms(json_object_get(object, "lacks"));
	text_copy(state->backend_reason, sizeof(state->backend_reason),
		  optional_text(object, "backend_reason"));
}

static void parse_affinity(struct parser *parser, const json_t *object,
			   struct sched_affinity *affinity)
{
	const json_t *array;

	affinity->on = json_is_object(object);
	if (!affinity->on)
		return;
	affinity->nr_changes = get_number(parser, object, "changes");
	affinity->nr_undone = get_number(parser, object, "undone");
	array = get_array(parser, object, "narrowed");
	affinity->narrowed =
		allocate_for(parser, array, sizeof(*affinity->narrowed), &affinity->nr_narrowed);
	for (size_t i = 0; i < affinity->nr_narrowed; i++) {
		const json_t *thread = json_array_get(array, i);

		affinity->narrowed[i] = (struct sched_narrowed){
			.tid = get_number(parser, thread, "tid"),
			.vm = get_number(parser, thread, "pid"),
			.cpus = cpus_parse(optional_text(thread, "cpus")),
			.own_cpus = cpus_parse(optional_text(thread, "own_cpus")),
		};
	}
}

static void parse_probes(struct parser *parser, const json_t *array, struct sched_report *sched)
{
	for (size_t i = 0; i < json_array_size(array) && i < SCHED_MAX_PROBES; i++) {
		struct sched_probe *probe = &sched->probes[sched->nr_probes++];
		const json_t *object = json_array_get(array, i);

		get_text(parser, object, "name", probe->name, sizeof(probe->name));
		probe->live = json_is_true(json_object_get(object, "live"));
		get_text(parser, object, "why_not", probe->why_not, sizeof(probe->why_not));
		probe->runs = json_integer_value(json_object_get(object, "runs"));
	}
}

static void parse_overflows(const json_t *names, struct sched_report *sched)
{
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));

		for (int overflow = 0; name && overflow < NR_OVERFLOWS; overflow++)
			sched->overflows[overflow] |= strcmp(name, overflow_name(overflow)) == 0;
	}
}

/* A daemon of an earlier release has none. */
static void parse_decisions(struct parser *parser, const json_t *object, struct sched_report *sched)
{
	const json_t *moves = json_object_get(object, "moves");

	sched->counts_decisions = json_is_object(object);
	if (!sched->counts_decisions)
		return;
	sched->decisions.plans = get_number(parser, object, "plans");
	sched->decisions.planner_ns = get_number(parser, object, "planner_ns");
	sched->decisions.misfits = get_number(parser, object, "misfits");
	sched->decisions.cut_ins = get_number(parser, object, "cut_ins");
	for (int i = 0; i < NR_DISTANCES; i++)
		sched->decisions.moves[i] = get_number(parser, moves, distance_names[i]);
}

static void parse_quotas(struct parser *parser, const json_t *array, struct sched_report *sched)
{
	sched->quotas = allocate_for(parser, array, sizeof(*sched->quotas), &sched->nr_quotas);
	for (size_t i = 0; i < sched->nr_quotas; i++) {
		const json_t *object = json_array_get(array, i);

		sched->quotas[i] = (struct sched_quota){
			.cgroup_id = get_number(parser, object, "cgroup_id"),
			.nr_throttled = get_number(parser, object, "nr_throttled"),
			.throttled_ns = get_number(parser, object, "throttled_ns"),
		};
	}
}

static void parse_counters(struct parser *parser, const json_t *object,
			   struct vm_counters *counters)
{
	const json_t *boosts = json_object_get(object, "boosts");
	const json_t *roles = json_object_get(object, "roles");
	const json_t *waits = get_array(parser, object, "waits");

	counters->spins = get_number(parser, object, "spins");
	counters->misses = get_number(parser, object, "misses");
	counters->ipis = get_number(parser, object, "ipis");
	for (int i = 0; i < NR_BOOST_REASONS; i++)
		counters->boosts[i] = get_number(parser, boosts, boost_reason_names[i]);
	for (int i = 0; i < NR_WAIT_BUCKETS; i++)
		counters->waits[i] = json_integer_value(json_array_get(waits, i));
	for (int i = 0; i < NR_ROLES; i++) {
		const json_t *role = json_object_get(roles, role_names[i]);

		counters->roles[i] = (struct role_times){
			.run_ns = get_number(parser, role, "run_ns"),
			.wait_ns = get_number(parser, role, "wait_ns"),
			.throttled_ns = get_number(parser, role, "throttled_ns"),
		};
	}
}

static void parse_vcpus(struct parser *parser, const json_t *array, struct sched_vm *vm)
{
	vm->vcpus = allocate_for(parser, array, sizeof(*vm->vcpus), &vm->nr_vcpus);
	for (size_t i = 0; i < vm->nr_vcpus; i++) {
		const json_t *object = json_array_get(array, i);

		vm->vcpus[i] = (struct sched_vcpu){
			.index = get_number(parser, object, "index"),
			.id = get_number(parser, object, "id"),
			.tid = get_number(parser, object, "tid"),
			.boosts = get_number(parser, object, "boosts"),
			.spins = get_number(parser, object, "spins"),
		};
	}
}

static unsigned int optional_cpus(const json_t *object, const char *key)
{
	return lround(fmin(fmax(json_number_value(json_object_get(object, key)), 0), MAX_CPUS) *
		      RESERVE_CPU);
}

static void parse_terms(const json_t *object, struct sched_vm *vm)
{
	vm->terms.class = find_name(object, "class", class_names, NR_CLASSES);
	vm->terms.opted_out = json_is_true(json_object_get(object, "opted_out"));
	vm->terms.whole_cores = json_is_true(json_object_get(object, "whole_cores"));
	vm->terms.reserve = optional_cpus(object, "reserved");
	vm->asked_reserve = optional_cpus(object, "reserve");
	vm->terms.limit = optional_cpus(object, "limit");
	vm->terms.baseline = vm->terms.class == CLASS_SPARE ? optional_cpus(object, "baseline") : 0;
}

static void parse_credit(const json_t *vm, struct sched_credit *credit)
{
	const json_t *object = json_object_get(vm, "credit");

	if (!json_is_object(object))
		return;
	credit->baseline = optional_cpus(vm, "baseline");
	credit->balance_s = json_number_value(json_object_get(object, "balance_seconds"));
	credit->full_s = json_number_value(json_object_get(object, "full_seconds"));
	credit->is_spent = json_is_true(json_object_get(object, "spent"));
}

/* A daemon of an earlier release has no such array. */
static void parse_services(struct parser *parser, const json_t *array, struct sched_report *sched)
{
	sched->services =
		allocate_for(parser, array, sizeof(*sched->services), &sched->nr_services);
	for (size_t i = 0; i < sched->nr_services; i++) {
		const json_t *object = json_array_get(array, i);
		struct sched_service *service = &sched->services[i];

		get_text(parser, object, "cgroup", service->cgroup, sizeof(service->cgroup));
		service->asked = optional_cpus(object, "reserve");
		service->granted = optional_cpus(object, "reserved");
	}
}

static void parse_numa(const json_t *object, struct sched_numa *numa)
{
	const cpu_set_t nodes = cpus_parse(optional_text(object, "home"));

	numa->is_known = json_is_object(object);
	numa->is_moving = json_is_true(json_object_get(object, "moving"));
	numa->nodes = cpus_first_word(&nodes);
	numa->moved_bytes = json_integer_value(json_object_get(object, "moved_bytes"));
	text_copy(numa->why_not, sizeof(numa->why_not), optional_text(object, "why_not"));
}

static void parse_vms(struct parser *parser, const json_t *array, struct sched_report *sched)
{
	sched->vms = allocate_for(parser, array, sizeof(*sched->vms), &sched->nr_vms);
	for (size_t i = 0; i < sched->nr_vms; i++) {
		const json_t *object = json_array_get(array, i);
		const json_t *counters = json_object_get(object, "counters");
		struct sched_vm *vm = &sched->vms[i];

		vm->pid = get_number(parser, object, "pid");
		text_copy(vm->name, sizeof(vm->name), optional_text(object, "name"));
		parse_terms(object, vm);
		parse_credit(object, &vm->credit);
		parse_numa(json_object_get(object, "numa"), &vm->numa);
		parse_vcpus(parser, get_array(parser, object, "vcpus"), vm);
		vm->uncounted = json_is_null(counters);
		if (!vm->uncounted)
			parse_counters(parser, counters, &vm->counters);
	}
}

int report_parse_daemon_json(const char *text, size_t size, struct snapshot *snapshot)
{
	json_auto_t *document = json_loadb(text, size, 0, NULL);
	const json_t *daemon = json_object_get(document, "daemon");
	AUTO(sched_report_free) struct sched_report sched = { 0 };
	struct daemon_state state = { 0 };
	struct parser parser = { 0 };

	require(&parser, get_number(&parser, document, "schema") == REPORT_SCHEMA,
		-EPROTONOSUPPORT);
	parse_state(&parser, daemon, &state);
	parse_probes(&parser, get_array(&parser, daemon, "probes"), &sched);
	parse_affinity(&parser, json_object_get(daemon, "affinity"), &sched.affinity);
	parse_overflows(json_object_get(daemon, "past_limits"), &sched);
	sched.nr_late_tasks = json_integer_value(json_object_get(daemon, "late_tasks"));
	parse_decisions(&parser, json_object_get(daemon, "decisions"), &sched);
	parse_quotas(&parser, get_array(&parser, daemon, "quotas"), &sched);
	parse_services(&parser, json_object_get(daemon, "services"), &sched);
	sched.free_to_reserve = optional_cpus(daemon, "free_to_reserve");
	parse_vms(&parser, get_array(&parser, document, "vms"), &sched);
	if (parser.err)
		return parser.err;

	snapshot->has_daemon = true;
	snapshot->daemon = state;
	snapshot->sched = TAKE(sched);
	return 0;
}
