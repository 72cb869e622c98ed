// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/terms.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "daemon/services.h"
#include "host/cgroup.h"
#include "host/kernel.h"
#include "host/limits.h"
#include "host/threads.h"
#include "stats/names.h"

struct terms terms_usual(const struct daemon_settings *settings)
{
	return (struct terms){ .opted_out = settings->vms.nr > 0 };
}

static bool terms_equal(struct terms a, struct terms b)
{
	return a.turn_us == b.turn_us && a.class == b.class && a.opted_out == b.opted_out &&
	       a.reserve == b.reserve && a.whole_cores == b.whole_cores && a.limit == b.limit &&
	       a.baseline == b.baseline;
}

/* All but the reservation. */
static struct terms terms_due(const struct vm_table *table, const struct vm_entry *vm)
{
	const struct vm_settings *settings = &vm->labels.settings;
	const unsigned int baseline = amount_for(settings->baseline, vm->known->nr_vcpus);
	struct terms terms = { .class = settings->class, .opted_out = settings->opted_out };

	if (table->settings->backend->by_affinity) {
		terms.class = terms.class == CLASS_SPARE ? CLASS_NORMAL : terms.class;
	} else {
		terms.whole_cores = settings->whole_cores;
		terms.limit = amount_for(settings->limit, vm->known->nr_vcpus);
	}
	if (vm->burst.credit.is_spent && settings->when_spent == WHEN_SPENT_LIMIT)
		terms.limit = lesser(terms.limit ?: baseline, baseline);
	else if (vm->burst.credit.is_spent)
		terms.class = CLASS_SPARE;
	terms.baseline = terms.class == CLASS_SPARE ? baseline : 0;
	terms.turn_us = config_turn_us(&table->settings->config, terms.class);
	return terms;
}

struct grant_name {
	char text[48];
};

/* The ledger knows a VM by its process, so an entry that was left behind serves no other. */
static struct grant_name grant_name(const struct vm_entry *vm)
{
	struct grant_name name;

	snprintf(name.text, sizeof(name.text), "%d at %" PRIu64, vm->pid, vm->labels.start_ticks);
	return name;
}

/* What a VM is always held to, or 0. Its baseline counts only if no credit can come back. */
static unsigned int lasting_limit(const struct vm_entry *vm)
{
	const struct vm_settings *settings = &vm->labels.settings;
	const unsigned int limit = amount_for(settings->limit, vm->known->nr_vcpus);
	const unsigned int baseline = amount_for(settings->baseline, vm->known->nr_vcpus);

	if (!baseline || vm->burst.rule.credit_s || settings->when_spent != WHEN_SPENT_LIMIT)
		return limit;
	return lesser(limit ?: baseline, baseline);
}

static void ask(struct vm_table *table, struct vm_entry *vm)
{
	const struct vm_settings *settings = &vm->labels.settings;
	const unsigned int nr_vcpus = vm->known->nr_vcpus;
	const unsigned int wanted =
		lesser(amount_for(settings->reserve, nr_vcpus), nr_vcpus * RESERVE_CPU);
	const char *root = table->settings->root;
	struct vm_terms *terms = &vm->terms;
	struct reservation *reservation = &terms->reservation;

	if (wanted && (vm->is_examined || !terms->is_placed)) {
		terms->cap = limits_vcpu_cap(root, vm->known);
		reservation->cpus = threads_vcpu_cpus(root, vm->known);
		reservation->takes_cores = settings->whole_cores && kernel_smt_is_active(root);
		reservation->since = vm->labels.start_ticks;
	}
	if (wanted && !terms->is_placed) {
		reservation->granted = fmax(
			fmin(ledger_get(vm_table_grants(table), grant_name(vm).text), wanted), 0);
	}
	terms->is_placed = wanted;
	reservation->asked = lesser(lesser(wanted, terms->cap), lasting_limit(vm) ?: wanted);
	if (!reservation->asked || table->settings->backend->by_affinity)
		reservation->granted = 0;
	absences_claim(&table->terms.absences, vm->labels.key, reservation);
}

static int fit_reservations(struct vm_table *table)
{
	const cpu_set_t online = kernel_online_cpus(table->settings->root);
	AUTO_FREE struct reservation **all = NULL;
	size_t nr = 0;
	int left;

	array_for_each(vm, table->vms, table->nr_vms)
		ask(table, vm);
	if (table->settings->backend->by_affinity)
		return 0;
	services_search(table);
	absences_expire(&table->terms.absences, table->now_ms);
	array_for_each(absence, table->terms.absences.items, table->terms.absences.nr)
		if (ARRAY_APPEND(all, nr, &absence->reservation))
			return -ENOMEM;
	array_for_each(service, table->terms.services.items, table->terms.services.nr)
		if (ARRAY_APPEND(all, nr, &service->reservation))
			return -ENOMEM;
	array_for_each(vm, table->vms, table->nr_vms)
		if (vm->terms.reservation.asked && ARRAY_APPEND(all, nr, &vm->terms.reservation))
			return -ENOMEM;
	left = reservations_fit(all, nr, &online);
	table->terms.free_to_reserve = most(left, 0);
	return least(left, 0);
}

static void log_terms(const struct vm_entry *vm, struct terms terms)
{
	char limit[48] = "";

	if (terms.limit)
		snprintf(limit, sizeof(limit), ", at most %.2f CPUs",
			 (double)terms.limit / RESERVE_CPU);
	log_info("VM %s (pid %d): class %s, mechanisms %s%s%s%s", vm->labels.query.name, vm->pid,
		 class_names[terms.class], terms.opted_out ? "off" : "on",
		 terms.whole_cores ? ", whole cores" : "", limit,
		 vm->burst.credit.is_spent ? ", no credit left" : "");
}

static void note_grant(struct vm_table *table, struct vm_entry *vm)
{
	const struct reservation *reservation = &vm->terms.reservation;
	const unsigned int lacks = reservation->asked - reservation->granted;

	if (table->settings->backend->by_affinity ||
	    (reservation->granted == vm->terms.told.reserve && lacks == vm->terms.lacks))
		return;
	if (reservation->asked)
		(lacks ? log_warning : log_info)("VM %s (pid %d): %.2f of %.2f CPUs are reserved",
						 vm->labels.query.name, vm->pid,
						 (double)reservation->granted / RESERVE_CPU,
						 (double)reservation->asked / RESERVE_CPU);
	vm->terms.lacks = lacks;
	ledger_set(&table->terms.grants, grant_name(vm).text, reservation->granted);
}

/* A spare VM gets its floor as an ordinary one, and so needs at least that as its baseline. */
static void tell(struct vm_table *table, struct vm_entry *vm)
{
	const struct daemon_settings *settings = table->settings;
	struct terms terms = terms_due(table, vm);
	int err;

	terms.reserve = vm->terms.reservation.granted;
	if (terms.class == CLASS_SPARE)
		terms.baseline = greater(terms.baseline, terms.reserve);
	note_grant(table, vm);
	if (terms_equal(terms, vm->terms.told) && !vm->terms.must_retell)
		return;
	err = settings->backend->set_terms(
		table->backend, vm->pid, terms_equal(terms, terms_usual(settings)) ? NULL : &terms);
	if (err)
		log_warning("cannot apply the settings to pid %d: %s", vm->pid, strerror(-err));
	else
		log_terms(vm, terms);
	vm->terms.told = err ? vm->terms.told : terms;
	vm->terms.must_retell = false;
}

static void warn_of_unkept(const struct daemon_settings *settings)
{
	array_for_each(rule, settings->config.rules, settings->config.nr_rules) {
		const struct unkept unkept = rule_unkept_by_affinity(rule);

		if (settings->backend->by_affinity && unkept.text[0])
			log_warning("the affinity backend cannot keep the %s of [%s %s]",
				    unkept.text, rule_kind_names[rule->kind], rule->pattern);
		else if (rule->kind == RULE_BY_SERVICE && cgroup_is_v1(settings->root))
			log_warning("[service %s] has no effect, as this host has cgroup v1",
				    rule->pattern);
	}
}

static bool has_own_terms(const struct vm_table *table, const struct vm_entry *vm)
{
	return !terms_equal(vm->terms.told, terms_usual(table->settings));
}

static bool terms_prepare(struct vm_table *table)
{
	bool is_needed = false;

	if (!table->terms.is_current) {
		warn_of_unkept(table->settings);
		table->terms.services.due_ms = 0;
	}
	table->terms.is_current = true;
	array_for_each(vm, table->vms, table->nr_vms)
		is_needed |= has_own_terms(table, vm);
	return is_needed;
}

static void terms_forget(struct vm_table *table, struct vm_entry *vm)
{
	int err = has_own_terms(table, vm)
			  ? table->settings->backend->set_terms(table->backend, vm->pid, NULL)
			  : 0;

	if (err)
		log_warning("cannot forget the settings of pid %d: %s", vm->pid, strerror(-err));
	if (vm->terms.told.reserve)
		ledger_set(&table->terms.grants, grant_name(vm).text, 0);
	/* Without any section, the table lets go of VMs that still run. */
	if (table->settings->config.nr_rules && absences_add(&table->terms.absences, vm->labels.key,
							     &vm->terms.reservation, table->now_ms))
		log_info("VM %s (pid %d) has stopped; its reservation is held for %d s",
			 vm->labels.query.name, vm->pid, ABSENCE_MS / 1000);
}

static void terms_examine(struct vm_table *table, struct vm_entry *vm)
{
	if (vm->is_new)
		vm->terms.told = terms_usual(table->settings);
	vm->terms.must_retell |= vm->is_replaced && vm->labels.is_known;
}

static void terms_apply(struct vm_table *table)
{
	if (fit_reservations(table)) {
		log_warning("cannot fit the reservations: %s", strerror(ENOMEM));
		return;
	}
	services_tell(table);
	array_for_each(vm, table->vms, table->nr_vms)
		if (vm->labels.is_known)
			tell(table, vm);
	ledger_save(&table->terms.grants);
}

static void terms_describe(const struct vm_table *table, const struct vm_entry *vm,
			   struct sched_vm *reported)
{
	reported->terms = vm ? vm->terms.told : terms_usual(table->settings);
	reported->asked_reserve = vm ? vm->terms.reservation.asked : 0;
}

static void terms_close(struct vm_table *table)
{
	free(table->terms.services.items);
	absences_free(&table->terms.absences);
	ledger_close(&table->terms.grants);
}

const struct vm_feature terms_feature = {
	.prepare = terms_prepare,
	.forget = terms_forget,
	.examine = terms_examine,
	.apply = terms_apply,
	.describe = terms_describe,
	.close = terms_close,
};
