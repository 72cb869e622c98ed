// SPDX-License-Identifier: GPL-2.0-only
/* Jansson's packers fail when they are given NULL, so a lack of memory finds its way to the top. */
#include "report/json.h"

#include <jansson.h>
#include <limits.h>

#include "base/text.h"
#include "stats/names.h"

static json_t *pack_u64(uint64_t number)
{
	return json_integer((json_int_t)number);
}

/* Escaped like any other output, because scripts print what they find in JSON. */
static json_t *pack_text(const char *text)
{
	char escaped[TEXT_ESCAPED_SIZE(PATH_MAX)];

	return json_string(text_escape(escaped, sizeof(escaped), text));
}

static json_t *pack_optional_text(const char *text)
{
	return text && *text ? pack_text(text) : json_null();
}

/* These two consume their arguments, and return the container or NULL. */
static json_t *append(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

static json_t *put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *new_document(void)
{
	return json_pack("{s:i}", "schema", REPORT_SCHEMA);
}

static char *finish_document(json_t *document)
{
	char *text = json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII);

	json_decref(document);
	return text;
}

static json_t *pack_mechanisms(unsigned int mechanisms)
{
	json_t *names = json_array();

	for (int i = 0; i < NR_MECHANISMS; i++)
		if (mechanisms & MECHANISM_BIT(i))
			names = append(names, json_string(mechanism_names[i]));
	return names;
}

static json_t *pack_probes(const struct sched_report *sched)
{
	json_t *probes = json_array();

	for (size_t i = 0; i < sched->nr_probes; i++) {
		const struct sched_probe *probe = &sched->probes[i];
		json_t *object = json_object();

		object = put(object, "name", pack_text(probe->name));
		object = put(object, "live", json_boolean(probe->live));
		object = put(object, "why_not", pack_optional_text(probe->why_not));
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

static json_t *pack_daemon(const struct snapshot *snapshot)
{
	const struct daemon_state *daemon = &snapshot->daemon;
	json_t *object = json_object();

	object = put(object, "pid", json_integer(daemon->pid));
	object = put(object, "version", pack_text(daemon->version));
	object = put(object, "backend", pack_text(daemon->backend));
	object = put(object, "mechanisms", pack_mechanisms(daemon->mechanisms));
	object = put(object, "ejections", json_integer(daemon->ejections));
	object = put(object, "reloads", json_integer(daemon->reloads));
	object = put(object, "last_exit", pack_optional_text(daemon->last_exit));
	object = put(object, "probes", pack_probes(&snapshot->sched));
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

	for (int i = 0; i < NR_BOOST_REASONS; i++)
		boosts = put(boosts, boost_reason_names[i], pack_u64(counters->boosts[i]));
	for (int i = 0; i < NR_ROLES; i++)
		roles = put(roles, role_names[i], pack_role(&counters->roles[i]));

	object = put(object, "spins", pack_u64(counters->spins));
	object = put(object, "misses", pack_u64(counters->misses));
	object = put(object, "ipis", pack_u64(counters->ipis));
	object = put(object, "boosts", boosts);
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
	return put(object, "boosts", pack_u64(sched->boosts));
}

static json_t *pack_vm(const struct snapshot_vm *vm)
{
	json_t *object = json_object(), *vcpus = json_array();

	for (size_t i = 0; i < vm->nr_vcpus; i++) {
		const struct snapshot_vcpu *vcpu = &vm->vcpus[i];

		vcpus = append(vcpus, pack_vcpu(vcpu->index, vcpu->tid, vcpu->sched));
	}
	object = put(object, "name", pack_text(vm->name));
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "vmm", pack_text(vm->vmm));
	object = put(object, "vcpus", vcpus);
	object = put(object, "source", json_string(vm->sched ? "scheduler" : "proc"));
	return put(object, "counters",
		   vm->sched ? pack_counters(&vm->sched->counters) : json_null());
}

static json_t *pack_sched_vm(const struct sched_vm *vm)
{
	json_t *object = json_object(), *vcpus = json_array();

	for (size_t i = 0; i < vm->nr_vcpus; i++) {
		const struct sched_vcpu *vcpu = &vm->vcpus[i];

		vcpus = append(vcpus, pack_vcpu(vcpu->index, vcpu->tid, vcpu));
	}
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "vcpus", vcpus);
	return put(object, "counters", pack_counters(&vm->counters));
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
	json_t *vms = json_array();

	for (size_t i = 0; i < snapshot->nr_vms; i++)
		vms = append(vms, pack_vm(&snapshot->vms[i]));
	return finish_document(put(new_document(), "vms", vms));
}

char *report_daemon_json(const struct snapshot *snapshot)
{
	json_t *document = put(new_document(), "daemon", pack_daemon(snapshot));
	json_t *vms = json_array();

	for (size_t i = 0; i < snapshot->sched.nr_vms; i++)
		vms = append(vms, pack_sched_vm(&snapshot->sched.vms[i]));
	return finish_document(put(document, "vms", vms));
}
