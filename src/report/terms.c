// SPDX-License-Identifier: GPL-2.0-only
#include "report/terms.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "stats/names.h"

#define MINUTE_S 60
#define HOUR_S 3600
#define DAY_S 86400
/* One VM with a longer caption does not cost all of them their figures. */
#define MOST_NAME_WIDTH 28

static PRINTF_LIKE(1) struct terms_text text_of(const char *format, ...)
{
	struct terms_text result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

static double in_cpus(unsigned int amount)
{
	return (double)amount / RESERVE_CPU;
}

/* It fits six columns. */
static struct terms_text time_of(double seconds)
{
	if (seconds < 2 * MINUTE_S)
		return text_of("%.0fs", fmax(seconds, 0));
	if (seconds < 2 * HOUR_S)
		return text_of("%.0fmin", seconds / MINUTE_S);
	if (seconds < 2 * DAY_S)
		return text_of("%.1fh", seconds / HOUR_S);
	return text_of("%.0fd", seconds / DAY_S);
}

struct terms_text terms_text_reserve(unsigned int asked, unsigned int granted, unsigned int limit,
				     bool by_affinity)
{
	const char *why = "no more is free to reserve on its CPUs";

	if (granted >= asked)
		return asked ? text_of("has %.2f CPUs", in_cpus(asked)) : (struct terms_text){ "" };
	if (by_affinity)
		why = "the affinity backend cannot keep reservations";
	else if (limit && granted >= limit)
		why = "its own limit lets it use no more";
	return text_of("has only %.2f of %.2f CPUs: %s", in_cpus(granted), in_cpus(asked), why);
}

struct terms_text terms_text_limit(const struct sched_vm *vm)
{
	if (!vm->terms.limit || vm->uncounted)
		return (struct terms_text){ "" };
	return text_of("may use %.2f CPUs", in_cpus(vm->terms.limit));
}

struct terms_text terms_text_credit(const struct sched_vm *vm)
{
	const struct sched_credit *credit = &vm->credit;

	if (!credit->baseline || vm->uncounted)
		return (struct terms_text){ "" };
	return text_of("has %s of %s%s, and a baseline of %.2f CPUs",
		       time_of(credit->balance_s).text, time_of(credit->full_s).text,
		       credit->is_spent ? " (spent)" : "", in_cpus(credit->baseline));
}

static enum vm_class class_of(const struct snapshot_vm *vm)
{
	return vm->sched ? vm->sched->terms.class : CLASS_NORMAL;
}

struct terms_columns terms_columns(const struct snapshot *snapshot)
{
	struct terms_columns columns = { .name_width = strlen("NAME") };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		if (vm->is_left_out)
			continue;
		columns.name_width = greater(columns.name_width,
					     lesser(strlen(vm_caption(vm).text), MOST_NAME_WIDTH));
		columns.class_width =
			(int)greater(columns.class_width, strlen(class_names[class_of(vm)]));
		if (class_of(vm) != CLASS_NORMAL)
			columns.shown |= 1U << TERM_CLASS;
		if (vm->sched && vm->sched->asked_reserve)
			columns.shown |= 1U << TERM_RESERVE;
		if (vm_limit(vm) > 0 || (vm->sched && sched_vm_baseline(vm->sched)))
			columns.shown |= 1U << TERM_LIMIT | 1U << TERM_BASELINE | 1U << TERM_CREDIT;
	}
	return columns;
}

static struct terms_text row_of(const char *const *cells, struct terms_columns columns)
{
	const int widths[NR_TERMS] = { -columns.class_width, 5, 5, 5, 6 };
	struct terms_text row = { "" };
	char *end = row.text;

	for (int term = 0; term < NR_TERMS; term++)
		if (columns.shown & 1U << term)
			end += sprintf(end, " %*.16s", widths[term], cells[term]);
	return row;
}

struct terms_text terms_titles(struct terms_columns columns)
{
	return row_of((const char *[]){ "CLASS", "RSV", "LIMIT", "BASE", "CREDIT" }, columns);
}

static struct terms_text amount_cell(unsigned int amount)
{
	return amount ? text_of("%.*f", in_cpus(amount) < 99.995 ? 2 : 0, in_cpus(amount))
		      : text_of("-");
}

static struct terms_text credit_cell(const struct snapshot_vm *vm)
{
	if (vm->sched->credit.is_spent)
		return text_of("spent");
	if (vm_is_spare(vm))
		return text_of("spare");
	return vm->sched->credit.baseline ? time_of(vm->sched->credit.balance_s) : text_of("-");
}

struct terms_text terms_cells(const struct snapshot_vm *vm, struct terms_columns columns)
{
	const struct sched_vm *known = vm->sched;

	if (!known)
		return row_of((const char *[]){ "-", "-", "-", "-", "-" }, columns);
	return row_of((const char *[]){ class_names[known->terms.class],
					known->asked_reserve && !known->terms.reserve
						? "0.00"
						: amount_cell(known->terms.reserve).text,
					amount_cell(known->terms.limit).text,
					amount_cell(sched_vm_baseline(known)).text,
					credit_cell(vm).text },
		      columns);
}
