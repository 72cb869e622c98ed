// SPDX-License-Identifier: GPL-2.0-only
#include "report/json.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "report/daemon_json.h"
#include "report/pack.h"
#include "stats/names.h"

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
		vcpus = append(vcpus, daemon_json_vcpu(vcpu->index, vcpu->tid, vcpu->sched));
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
	object = daemon_json_put_terms_and_counters(object, vm->sched ?: vm->steered);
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

char *report_status_json(const struct snapshot *snapshot)
{
	json_t *document = new_document(), *kernel = json_object();

	kernel = put(kernel, "sched_ext", pack_text(snapshot->sched_ext));
	kernel = put(kernel, "scheduler", pack_optional_text(snapshot->scheduler));

	document = put(document, "kernel", kernel);
	document = put(document, "active", json_boolean(snapshot_is_active(snapshot)));
	document = put(document, "daemon",
		       snapshot->has_daemon ? daemon_json_state(snapshot) : json_null());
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
