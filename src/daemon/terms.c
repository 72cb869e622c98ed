// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/terms.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "daemon/vm_table.h"
#include "host/kernel.h"
#include "host/origin.h"
#include "host/threads.h"
#include "host/vm.h"
#include "host/vmm.h"
#include "stats/names.h"

struct terms terms_usual(const struct daemon_settings *settings)
{
	return (struct terms){ .opted_out = settings->nr_vm_globs > 0 };
}

static bool terms_equal(struct terms a, struct terms b)
{
	return a.turn_us == b.turn_us && a.class == b.class && a.opted_out == b.opted_out &&
	       a.reserve == b.reserve && a.whole_cores == b.whole_cores;
}

/* Marks the patterns that match, unless @matched is NULL. */
static bool is_selected(const struct daemon_settings *settings, const struct vm_label *label,
			bool *matched)
{
	bool selected = !settings->nr_vm_globs;

	for (size_t i = 0; i < settings->nr_vm_globs; i++) {
		const bool matches = fnmatch(settings->vm_globs[i], label->name, 0) == 0;

		selected |= matches;
		if (matched)
			matched[i] |= matches;
	}
	for (size_t i = 0; matched && i < settings->config.nr_rules; i++)
		matched[settings->nr_vm_globs + i] |=
			rule_matches(&settings->config.rules[i], label);
	return selected;
}

/* A service's own user may choose the names of its VMs, but not its cgroup. */
static void withhold(struct vm_terms *vm, pid_t pid, const struct vm_origin *origin,
		     const struct daemon_settings *settings)
{
	const struct terms granted =
		origin->is_service
			? config_terms(&settings->config, &(struct vm_label){ "", origin->cgroup })
			: (struct terms){ 0 };

	if (vm->due.reserve <= granted.reserve && vm->due.whole_cores <= granted.whole_cores)
		return;
	if (!vm->is_refused)
		log_warning("VM %s (pid %d) gets neither reserve nor whole_cores%s: an "
			    "unprivileged user started it",
			    vm->name, pid, origin->is_service ? " but by a [cgroup] section" : "");
	vm->is_refused = true;
	vm->due.reserve = lesser(vm->due.reserve, granted.reserve);
	vm->due.whole_cores &= granted.whole_cores;
}

static int judge(struct vm_terms *vm, const struct sched_vm *known,
		 const struct daemon_settings *settings, bool *matched)
{
	struct vm_identity identity;
	struct vm_origin origin;
	const struct vm_label label = { identity.name, origin.cgroup };
	int err = vm_identify(settings->root, known->pid, &identity)
			  ?: origin_read(settings->root, known->pid, &origin);

	if (err)
		return err;
	vmm_note_cgroup(&identity, origin.cgroup);
	memcpy(vm->name, identity.name, sizeof(vm->name));
	vm->due = config_terms(&settings->config, &label);
	vm->due.opted_out |= !is_selected(settings, &label, matched);
	if (!origin.is_privileged)
		withhold(vm, known->pid, &origin, settings);
	vm->reservation.asked = lesser(vm->due.reserve, known->nr_vcpus * RESERVE_CPU);
	if (vm->reservation.asked) {
		vm->reservation.cpus = threads_vcpu_cpus(settings->root, known);
		vm->reservation.takes_cores =
			vm->due.whole_cores && kernel_smt_is_active(settings->root);
	}
	return 0;
}

static int fit_reservations(struct vm_table *table)
{
	AUTO_FREE struct reservation **all = NULL;
	cpu_set_t online;
	size_t nr = 0;

	array_for_each(vm, table->vms, table->nr_vms) {
		vm->terms.reservation.granted = 0;
		if (vm->terms.reservation.asked && !table->settings->backend->by_affinity &&
		    ARRAY_APPEND(all, nr, &vm->terms.reservation))
			return -ENOMEM;
	}
	if (!nr)
		return 0;
	online = kernel_online_cpus(table->settings->root);
	reservations_fit(all, nr, &online);
	return 0;
}

static void tell(struct vm_terms *vm, pid_t pid, const struct daemon_settings *settings,
		 struct backend *backend)
{
	struct terms terms = vm->due;
	int err;

	terms.reserve = vm->reservation.granted;
	terms.whole_cores &= !settings->backend->by_affinity;
	if (vm->is_pending || (terms_equal(terms, vm->told) && !vm->must_retell))
		return;
	err = settings->backend->set_terms(
		backend, pid, terms_equal(terms, terms_usual(settings)) ? NULL : &terms);
	if (err)
		log_warning("cannot apply the settings to pid %d: %s", pid, strerror(-err));
	else
		log_info("VM %s (pid %d): class %s, mechanisms %s%s", vm->name, pid,
			 class_names[terms.class], terms.opted_out ? "off" : "on",
			 terms.whole_cores ? ", whole cores" : "");
	if (!err && terms.reserve)
		(terms.reserve < vm->reservation.asked ? log_warning : log_info)(
			"VM %s (pid %d): %.2f of %.2f CPUs are reserved", vm->name, pid,
			(double)terms.reserve / RESERVE_CPU,
			(double)vm->reservation.asked / RESERVE_CPU);
	vm->told = err ? vm->told : terms;
	vm->must_retell = false;
}

/* A VM's name may change with its manager, or with our own release. */
static void warn_of_unmatched(const struct daemon_settings *settings, const bool *matched)
{
	for (size_t i = 0; i < settings->nr_vm_globs; i++)
		if (!*matched++)
			log_warning("--vm %s matches no running VM", settings->vm_globs[i]);
	array_for_each(rule, settings->config.rules, settings->config.nr_rules) {
		if (!*matched++)
			log_warning("[%s %s] matches no running VM", rule_kind_names[rule->kind],
				    rule->pattern);
		if (settings->backend->by_affinity &&
		    (rule->terms.reserve || rule->terms.whole_cores))
			log_warning(
				"the affinity backend cannot keep the reserve or whole_cores of "
				"[%s %s]",
				rule_kind_names[rule->kind], rule->pattern);
	}
}

static bool has_own_terms(const struct vm_table *table, const struct vm_entry *vm)
{
	return !terms_equal(vm->terms.told, terms_usual(table->settings));
}

static bool terms_prepare(struct vm_table *table)
{
	const size_t nr_patterns = table->settings->nr_vm_globs + table->settings->config.nr_rules;
	struct terms_state *state = &table->terms;

	state->is_needed = nr_patterns;
	array_for_each(vm, table->vms, table->nr_vms)
		state->is_needed |= has_own_terms(table, vm);
	if (!state->is_needed || state->is_current)
		return state->is_needed;
	state->matched = calloc(nr_patterns + 1, sizeof(bool));
	array_for_each(vm, table->vms, table->nr_vms)
		vm_table_examine_soon(vm);
	return true;
}

static void terms_forget(struct vm_table *table, struct vm_entry *vm)
{
	int err = has_own_terms(table, vm)
			  ? table->settings->backend->set_terms(table->backend, vm->pid, NULL)
			  : 0;

	if (err)
		log_warning("cannot forget the settings of pid %d: %s", vm->pid, strerror(-err));
}

static void terms_examine(struct vm_table *table, struct vm_entry *vm)
{
	int err;

	if (vm->is_new)
		vm->terms.due = vm->terms.told = terms_usual(table->settings);
	if (!table->terms.is_needed)
		return;
	vm->terms.must_retell |= vm->is_replaced;
	err = judge(&vm->terms, vm->known, table->settings, table->terms.matched);
	vm->terms.is_pending = err == -EAGAIN;
	if (vm->terms.is_pending)
		vm_table_examine_soon(vm);
	else if (err && !file_is_gone(err) && vm->is_new)
		log_warning("cannot apply the settings to pid %d: %s", vm->pid, strerror(-err));
}

static void terms_apply(struct vm_table *table)
{
	AUTO_FREE bool *matched = TAKE(table->terms.matched);
	bool has_pending = false;

	if (!table->terms.is_needed)
		return;
	if (fit_reservations(table)) {
		log_warning("cannot fit the reservations: %s", strerror(ENOMEM));
		return;
	}
	array_for_each(vm, table->vms, table->nr_vms) {
		tell(&vm->terms, vm->pid, table->settings, table->backend);
		has_pending |= vm->terms.is_pending;
	}
	table->terms.is_current |= table->nr_vms && !has_pending;
	if (matched && table->terms.is_current)
		warn_of_unmatched(table->settings, matched);
}

static void terms_describe(const struct vm_table *table, const struct vm_entry *vm,
			   struct sched_vm *reported)
{
	reported->terms = vm ? vm->terms.told : terms_usual(table->settings);
	reported->asked_reserve = vm ? vm->terms.reservation.asked : 0;
}

const struct vm_feature terms_feature = {
	.prepare = terms_prepare,
	.forget = terms_forget,
	.examine = terms_examine,
	.apply = terms_apply,
	.describe = terms_describe,
};
