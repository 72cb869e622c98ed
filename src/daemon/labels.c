// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/labels.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/origin.h"
#include "host/vm.h"
#include "host/vmm.h"

/* With a tick to ask and one to collect, a changed tag then holds within ten seconds. */
#define TAGS_EVERY_MS 6000
/* For a new VM's tags. What is late is picked up at the next tick. */
#define TAGS_PATIENCE_MS 50
#define TAGS_LATE_AFTER_MS 10000

/* The tags that a chore is to read. A cluster's file system may keep it waiting for long. */
struct tagging {
	int root_fd;
	struct tagged {
		struct tags_query query;
		struct tags tags;
		int err;
	} *vms;
	size_t nr_vms;
};

static void read_tags(void *data)
{
	const struct tagging *tagging = data;

	array_for_each(vm, tagging->vms, tagging->nr_vms)
		vm->err = tags_read(tagging->root_fd, &vm->query, &vm->tags);
}

static void tagging_free(void *data)
{
	struct tagging *tagging = data;

	cleanup_close(&tagging->root_fd);
	free(tagging->vms);
	free(tagging);
}

static void take_tags(struct vm_entry *vm, const struct tagged *tagged)
{
	struct vm_labels *labels = &vm->labels;

	if (tagged->err && tagged->err != labels->tags_err)
		log_warning("VM %s (pid %d) keeps its tags, which cannot be read: %s",
			    labels->query.name, vm->pid, strerror(-tagged->err));
	labels->tags_err = tagged->err;
	if (tagged->err)
		return;
	labels->tags = labels->tags ?: calloc(1, sizeof(*labels->tags));
	if (labels->tags && memcmp(labels->tags, &tagged->tags, sizeof(tagged->tags)) != 0) {
		*labels->tags = tagged->tags;
		labels->has_changed = true;
	}
}

static void warn_if_late(struct vm_table *table)
{
	struct labels_state *state = &table->labels;

	if (!state->tagging || !state->late_ms || table->now_ms < state->late_ms)
		return;
	log_warning("the files with the VMs' tags have not answered in %d s; until they do, VMs "
		    "keep their tags and new ones have none",
		    TAGS_LATE_AFTER_MS / 1000);
	state->late_ms = 0;
}

static void collect_tags(struct vm_table *table, int patience_ms)
{
	const struct tagging *tagging =
		table->labels.tagging ? chore_result(table->labels.tagging, patience_ms) : NULL;

	if (!tagging) {
		warn_if_late(table);
		return;
	}
	array_for_each(tagged, tagging->vms, tagging->nr_vms) {
		struct vm_entry *vm = ARRAY_FIND_ID(table->vms, table->nr_vms, tagged->query.pid);

		if (vm && strcmp(vm->labels.query.cgroup, tagged->query.cgroup) == 0)
			take_tags(vm, tagged);
	}
	chore_end(&table->labels.tagging);
}

static void ask_for_tags(struct vm_table *table)
{
	struct tagging *tagging = table->labels.tagging ? NULL : calloc(1, sizeof(*tagging));
	bool has_new = false;

	if (!tagging)
		return;
	tagging->root_fd = file_open_dir(AT_FDCWD, "%s", table->settings->root);
	array_for_each(vm, table->vms, table->nr_vms) {
		struct vm_labels *labels = &vm->labels;

		if (!labels->is_known ||
		    (labels->tags && table->now_ms < labels->tagged_ms + TAGS_EVERY_MS) ||
		    ARRAY_APPEND(tagging->vms, tagging->nr_vms,
				 (struct tagged){ .query = labels->query }))
			continue;
		has_new |= !labels->tagged_ms;
		labels->tagged_ms = table->now_ms;
	}
	if (!tagging->nr_vms) {
		tagging_free(tagging);
		return;
	}
	table->labels.tagging = chore_start(read_tags, tagging_free, tagging);
	table->labels.late_ms = table->now_ms + TAGS_LATE_AFTER_MS;
	collect_tags(table, has_new ? TAGS_PATIENCE_MS : 0);
}

/* One user's VM must not be able to pass for another, and spend its credit. */
static void make_key(struct vm_labels *labels, const struct vm_identity *identity, uid_t uid)
{
	const char *id = identity->uuid[0] ? identity->uuid : identity->id;

	if (identity->manager == MANAGER_PROXMOX || !*id)
		id = identity->id[0] ? identity->id : identity->name;
	if (labels->is_privileged)
		snprintf(labels->key, sizeof(labels->key), "%s", id);
	else
		snprintf(labels->key, sizeof(labels->key), "user %u: %s", uid, id);
}

static int identify(struct vm_labels *labels, const char *root, pid_t pid)
{
	struct tags_query query;
	struct vm_identity identity;
	struct vm_origin origin;
	int err = vm_identify(root, pid, &identity) ?: origin_read(root, pid, &origin);

	if (err)
		return err;
	vmm_note_cgroup(&identity, origin.cgroup);
	query = tags_query_of(pid, &identity, origin.cgroup);
	/* A manager may move a VM to its cgroup after it has started. */
	if (strcmp(query.cgroup, labels->query.cgroup) != 0)
		labels->tagged_ms = 0;
	labels->query = query;
	labels->start_ticks = origin.start_ticks;
	labels->is_privileged = origin.is_privileged;
	labels->is_service = origin.is_service;
	make_key(labels, &identity, origin.uid);
	labels->is_known = labels->has_changed = true;
	return 0;
}

static struct vm_label label_of(const struct vm_labels *labels)
{
	return (struct vm_label){ labels->query.name, labels->query.cgroup, labels->query.uuid,
				  labels->tags };
}

/* A service's own user may choose the names of its VMs, but not its cgroup. */
static void withhold(struct vm_entry *vm, const struct config *config)
{
	struct vm_labels *labels = &vm->labels;
	struct vm_settings *settings = &labels->settings;
	const unsigned int nr_vcpus = vm->known->nr_vcpus;
	const struct vm_settings granted = config_settings(
		config,
		&(struct vm_label){ .cgroup = labels->is_service ? labels->query.cgroup : "" });
	const bool reserves_more =
		amount_for(settings->reserve, nr_vcpus) > amount_for(granted.reserve, nr_vcpus);

	if (!reserves_more && settings->whole_cores <= granted.whole_cores)
		return;
	if (!labels->is_refused)
		log_warning("VM %s (pid %d) gets neither reserve nor whole_cores%s: an "
			    "unprivileged user started it",
			    labels->query.name, vm->pid,
			    labels->is_service ? " but by a [cgroup] section" : "");
	labels->is_refused = true;
	settings->reserve = reserves_more ? granted.reserve : settings->reserve;
	settings->whole_cores &= granted.whole_cores;
}

static void settle(struct vm_entry *vm, const struct daemon_settings *settings)
{
	struct vm_labels *labels = &vm->labels;
	const struct vm_label label = label_of(labels);
	bool is_selected = !settings->nr_vm_globs;

	array_for_each(glob, settings->vm_globs, settings->nr_vm_globs)
		is_selected |= fnmatch(*glob, label.name, 0) == 0;
	labels->settings = config_settings(&settings->config, &label);
	labels->settings.opted_out |= !is_selected;
	if (!labels->is_privileged)
		withhold(vm, &settings->config);
	if (labels->settings.credit_s && !settings_have(&labels->settings, SETTING_BASELINE))
		log_warning("VM %s (pid %d) has credit, which has no effect without a baseline",
			    label.name, vm->pid);
	labels->has_changed = false;
}

static bool matches_any(const struct vm_table *table, const struct vm_rule *rule)
{
	array_for_each(vm, table->vms, table->nr_vms) {
		const struct vm_label label = label_of(&vm->labels);

		if (vm->labels.is_known && rule_matches(rule, &label))
			return true;
	}
	return false;
}

/* One file may serve a cluster, so a section for a VM that is elsewhere is no cause for alarm. */
static void log_unmatched(const struct vm_table *table)
{
	const struct daemon_settings *settings = table->settings;

	array_for_each(glob, settings->vm_globs, settings->nr_vm_globs)
		if (!matches_any(table, &(struct vm_rule){ .pattern = (char *)*glob }))
			log_warning("--vm %s matches no running VM", *glob);
	array_for_each(rule, settings->config.rules, settings->config.nr_rules)
		if (rule->kind != RULE_BY_SERVICE && !matches_any(table, rule))
			log_info("[%s %s] matches no running VM", rule_kind_names[rule->kind],
				 rule->pattern);
}

static bool labels_prepare(struct vm_table *table)
{
	struct labels_state *state = &table->labels;

	state->is_needed = table->settings->nr_vm_globs || table->settings->config.nr_rules;
	if (state->is_current)
		return state->is_needed;
	array_for_each(vm, table->vms, table->nr_vms) {
		vm->labels.has_changed = true;
		vm_table_examine_soon(vm);
	}
	return state->is_needed;
}

static void labels_forget(struct vm_table *table, struct vm_entry *vm)
{
	free(TAKE(vm->labels.tags));
}

static void labels_examine(struct vm_table *table, struct vm_entry *vm)
{
	const int err =
		table->labels.is_needed ? identify(&vm->labels, table->settings->root, vm->pid) : 0;

	vm->labels.is_pending = err == -EAGAIN;
	if (vm->labels.is_pending)
		vm_table_examine_soon(vm);
	else if (err && !file_is_gone(err) && vm->is_new)
		log_warning("cannot apply the settings to pid %d: %s", vm->pid, strerror(-err));
}

static void labels_apply(struct vm_table *table)
{
	struct labels_state *state = &table->labels;
	bool has_pending = false, has_new = false;

	/* A new VM's tags can be asked for only once the last chore has ended. */
	array_for_each(vm, table->vms, table->nr_vms)
		has_new |= vm->is_new;
	collect_tags(table, has_new ? TAGS_PATIENCE_MS : 0);
	if (config_has_rule(&table->settings->config, RULE_BY_TAG))
		ask_for_tags(table);
	array_for_each(vm, table->vms, table->nr_vms) {
		if (!vm->labels.is_known)
			vm->labels.settings.opted_out = table->settings->nr_vm_globs;
		else if (vm->labels.has_changed)
			settle(vm, table->settings);
		has_pending |= vm->labels.is_pending;
	}
	if (state->is_current || has_pending || !table->nr_vms)
		return;
	state->is_current = true;
	log_unmatched(table);
}

static void labels_describe(const struct vm_table *table, const struct vm_entry *vm,
			    struct sched_vm *reported)
{
	text_copy(reported->name, sizeof(reported->name), vm ? vm->labels.query.name : "");
}

static void labels_close(struct vm_table *table)
{
	chore_end(&table->labels.tagging);
	array_for_each(vm, table->vms, table->nr_vms)
		labels_forget(table, vm);
}

const struct vm_feature labels_feature = {
	.prepare = labels_prepare,
	.forget = labels_forget,
	.examine = labels_examine,
	.apply = labels_apply,
	.describe = labels_describe,
	.close = labels_close,
};
