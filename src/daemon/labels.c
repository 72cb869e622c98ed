// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/labels.h"

#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/origin.h"
#include "host/tagging.h"
#include "host/vm.h"
#include "host/vmm.h"

/* With a tick to ask and one to collect, a changed tag then holds within ten seconds. */
#define TAGS_EVERY_MS 6000
/* For a new VM's tags. What is late is picked up at the next tick. */
#define TAGS_PATIENCE_MS 50
#define TAGS_LATE_AFTER_MS 10000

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
	struct tagged *asked = NULL;
	size_t nr_asked = 0;
	bool has_new = false;

	if (table->labels.tagging)
		return;
	array_for_each(vm, table->vms, table->nr_vms) {
		struct vm_labels *labels = &vm->labels;

		if (!labels->is_known ||
		    (labels->tags && table->now_ms < labels->tagged_ms + TAGS_EVERY_MS) ||
		    ARRAY_APPEND(asked, nr_asked, (struct tagged){ .query = labels->query }))
			continue;
		has_new |= !labels->tagged_ms;
		labels->tagged_ms = table->now_ms;
	}
	if (!nr_asked)
		return;
	table->labels.tagging = tagging_start(table->settings->root, asked, nr_asked);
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
	text_copy(labels->title, sizeof(labels->title), identity.title);
	labels->start_ticks = origin.start_ticks;
	labels->is_privileged = origin.is_privileged;
	labels->is_service = origin.is_service;
	make_key(labels, &identity, origin.uid);
	labels->is_known = labels->has_changed = true;
	return 0;
}

static struct vm_label label_of(const struct vm_labels *labels)
{
	const char *title = labels->tags ? labels->tags->title : "";

	return (struct vm_label){ .name = labels->query.name,
				  .cgroup = labels->query.cgroup,
				  .uuid = labels->query.uuid,
				  .tags = labels->tags,
				  .title = *title ? title : labels->title };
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

	labels->settings = config_settings(&settings->config, &label);
	labels->settings.opted_out |= !selection_has(settings->vms, &label);
	if (!labels->is_privileged)
		withhold(vm, &settings->config);
	if (labels->settings.credit_s && !settings_have(&labels->settings, SETTING_BASELINE))
		log_warning("VM %s (pid %d) has credit, which has no effect without a baseline",
			    label.name, vm->pid);
	labels->has_changed = false;
}

/* One of @rule and @selector is NULL. */
static bool matches_any(const struct vm_table *table, const struct vm_rule *rule,
			const struct selector *selector)
{
	array_for_each(vm, table->vms, table->nr_vms) {
		const struct vm_label label = label_of(&vm->labels);

		if (vm->labels.is_known &&
		    (rule ? rule_matches(rule, &label) : selector_matches(selector, &label)))
			return true;
	}
	return false;
}

/* One file may serve a cluster, so a section for a VM that is elsewhere is no cause for alarm. */
static void log_unmatched(const struct vm_table *table)
{
	const struct daemon_settings *settings = table->settings;

	array_for_each(selector, settings->vms.selectors, settings->vms.nr)
		if (!matches_any(table, NULL, selector))
			log_warning("--vm %s matches no running VM%s", selector->word,
				    selector->candidates
					    ? "; a title or a tag needs 'title:' or 'tag:' in front"
					    : "");
	array_for_each(rule, settings->config.rules, settings->config.nr_rules)
		if (rule->kind != RULE_BY_SERVICE && !matches_any(table, rule, NULL))
			log_info("[%s %s] matches no running VM", rule_kind_names[rule->kind],
				 rule->pattern);
}

static bool labels_prepare(struct vm_table *table)
{
	struct labels_state *state = &table->labels;

	state->is_needed = table->settings->vms.nr || table->settings->config.nr_rules;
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

/* It waits for names that are late, since a name has the first claim to a word. */
static void settle_selection(struct vm_table *table)
{
	array_for_each(vm, table->vms, table->nr_vms) {
		const struct vm_label label = label_of(&vm->labels);

		if (vm->labels.is_known && vm->labels.has_changed)
			selection_offer(table->settings->vms, &label);
	}
	array_for_each(vm, table->vms, table->nr_vms)
		if (vm->labels.is_pending && !vm->labels.is_known)
			return;
	if (!selection_settle(table->settings->vms))
		return;
	array_for_each(vm, table->vms, table->nr_vms)
		vm->labels.has_changed = true;
}

static void labels_apply(struct vm_table *table)
{
	struct labels_state *state = &table->labels;
	bool has_pending = false, has_new = false;

	/* A new VM's tags can be asked for only once the last chore has ended. */
	array_for_each(vm, table->vms, table->nr_vms)
		has_new |= vm->is_new;
	collect_tags(table, has_new ? TAGS_PATIENCE_MS : 0);
	if (config_has_rule(&table->settings->config, RULE_BY_TAG) ||
	    selection_needs_tags(table->settings->vms))
		ask_for_tags(table);
	settle_selection(table);
	array_for_each(vm, table->vms, table->nr_vms) {
		if (!vm->labels.is_known)
			vm->labels.settings.opted_out = table->settings->vms.nr;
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
