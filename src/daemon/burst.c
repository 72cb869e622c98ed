// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/burst.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

/* Updates also come for each VM that starts, and a count copies the counters of all. */
#define COUNT_EVERY_MS 500
#define SAVE_EVERY_MS 5000

static struct credit_rule rule_of(const struct vm_table *table, const struct vm_entry *vm)
{
	const struct vm_settings *settings = &vm->labels.settings;
	const unsigned int nr_vcpus = vm->known->nr_vcpus;
	const unsigned int baseline = amount_for(settings->baseline, nr_vcpus);

	if (!baseline || baseline >= nr_vcpus * RESERVE_CPU ||
	    table->settings->backend->by_affinity)
		return (struct credit_rule){ 0 };
	return (struct credit_rule){ (double)baseline / RESERVE_CPU,
				     settings->class == CLASS_SPARE ? 0 : settings->credit_s,
				     nr_vcpus };
}

static uint64_t run_ns_of(const struct sched_vm *vm)
{
	uint64_t run_ns = 0;

	array_for_each(role, vm->counters.roles, NR_ROLES)
		run_ns += role->run_ns;
	return run_ns;
}

/* The first count only finds where the counter stands. */
static void count(struct vm_table *table, struct vm_entry *vm, uint64_t run_ns)
{
	struct vm_burst *burst = &vm->burst;
	const bool is_first = !burst->counted_ms || run_ns < burst->run_ns;

	if (is_first)
		burst->credit = (struct credit){ .drawn_s = ledger_get(&table->burst.ledger,
								       vm->labels.key) };
	burst->credit = credit_advance(burst->credit, &burst->rule,
				       is_first ? 0 : (double)(run_ns - burst->run_ns) / SECOND,
				       is_first ? 0 : (table->now_ms - burst->counted_ms) / 1000.0);
	burst->run_ns = run_ns;
	burst->counted_ms = table->now_ms;
	if (!is_first)
		ledger_set(&table->burst.ledger, vm->labels.key, burst->credit.drawn_s);
}

static void burst_apply(struct vm_table *table)
{
	AUTO(sched_report_free) struct sched_report report = { 0 };
	const struct daemon_settings *settings = table->settings;
	struct burst_state *state = &table->burst;
	bool is_due = false;

	array_for_each(vm, table->vms, table->nr_vms) {
		vm->burst.rule = rule_of(table, vm);
		if (!vm->burst.rule.baseline)
			vm->burst = (struct vm_burst){ 0 };
		else
			is_due |= !vm->burst.counted_ms ||
				  table->now_ms >= state->counted_ms + COUNT_EVERY_MS;
	}
	if (!is_due || settings->backend->report(table->backend, &report))
		return;
	state->counted_ms = table->now_ms;
	ledger_open(&state->ledger, settings_lasting_dir(settings), "credit.json");
	array_for_each(vm, table->vms, table->nr_vms) {
		const struct sched_vm *counted = sched_report_find_vm(&report, vm->pid);

		if (vm->burst.rule.baseline && counted)
			count(table, vm, run_ns_of(counted));
	}
	if (table->now_ms >= state->saved_ms + SAVE_EVERY_MS) {
		state->saved_ms = table->now_ms;
		ledger_save(&state->ledger);
	}
}

static void burst_describe(const struct vm_table *table, const struct vm_entry *vm,
			   struct sched_vm *reported)
{
	if (vm && vm->burst.rule.baseline)
		reported->credit = (struct sched_credit){
			.baseline = lround(vm->burst.rule.baseline * RESERVE_CPU),
			.balance_s = credit_balance_s(vm->burst.credit, &vm->burst.rule),
			.full_s = vm->burst.rule.credit_s,
			.is_spent = vm->burst.credit.is_spent,
		};
}

static void burst_close(struct vm_table *table)
{
	ledger_close(&table->burst.ledger);
}

const struct vm_feature burst_feature = {
	.apply = burst_apply,
	.describe = burst_describe,
	.close = burst_close,
};
