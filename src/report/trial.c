// SPDX-License-Identifier: GPL-2.0-only
/* A trial as text. The VMs that fared worst come last, so they stay on the screen with the verdict.
 */
#include "report/trial.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "report/trial_words.h"

#define MOST_NAME_COLUMNS 24 /* a longer name shifts its own line */
#define MOST_NAMED 5	     /* in a line of the summary */
#define LABEL "%-11s"

struct name {
	char text[TEXT_ESCAPED_SIZE(sizeof(struct vm_caption))];
};

/* The VMs, from the greatest gain to the greatest harm. */
struct ranking {
	const struct trial_vm **vms;
	size_t nr;
};

static struct name name_of(const char *raw)
{
	struct name name;

	text_escape(name.text, sizeof(name.text), raw);
	return name;
}

static struct name caption_of(const struct trial_vm *vm)
{
	return name_of(vm_caption(&(struct snapshot_vm){ .identity = vm->identity }).text);
}

static double percent_of(double gain)
{
	return round(100 * expm1(gain)) + 0.0; /* The sum turns -0 into 0. */
}

static double before(const struct trial_vm *vm, enum trial_figure id)
{
	return vm->series[id].sides[SIDE_DEFAULT].mean;
}

static double after(const struct trial_vm *vm, enum trial_figure id)
{
	return vm->series[id].sides[SIDE_KVMSCHED].mean;
}

static int by_fortune(const void *left, const void *right)
{
	const struct trial_vm *a = *(const struct trial_vm *const *)left;
	const struct trial_vm *b = *(const struct trial_vm *const *)right;

	return COMPARE(b->gain.mean + b->excused, a->gain.mean + a->excused)
		       ?: COMPARE(b->gain.mean, a->gain.mean) ?: COMPARE(a->pid, b->pid);
}

/* What the steal and the CPU time of its line do not tell. */
static void print_remark(FILE *out, const struct trial_vm *vm)
{
	if (vm->outcome == OUTCOME_UNKNOWN)
		fprintf(out, ": measured in only %u pairs", vm->series[TRIAL_SERVED].nr_pairs);
	else if (vm->outcome == OUTCOME_GAVE_BACK)
		fprintf(out, ": its fair share is %.2f",
			fmax(before(vm, TRIAL_FAIR), after(vm, TRIAL_FAIR)));
	else if (vm->is_spare)
		fputs(": it is spare", out);
	else if (vm->outcome == OUTCOME_NOT_SHOWN && !vm->is_grave)
		return;
	else if (vm->has_limit && vm->gain.mean < 0)
		fputs(": it has a limit", out);
	else if (vm->reason == TRIAL_TOGETHER)
		fprintf(out, ": time together %.0f%% -> %.0f%%", 100 * before(vm, TRIAL_TOGETHER),
			100 * after(vm, TRIAL_TOGETHER));
	else if (vm->reason == TRIAL_TAIL)
		fprintf(out, ": tail wait %.1f -> %.1f ms", before(vm, TRIAL_TAIL),
			after(vm, TRIAL_TAIL));
}

static void print_line(FILE *out, const struct trial_vm *vm, int name_columns)
{
	const char *why_not = series_why_not(&vm->series[TRIAL_WAIT]);

	fprintf(out, "%-*s %7d  ", name_columns, caption_of(vm).text, vm->pid);
	if (why_not) {
		fprintf(out, "unknown: %s\n", why_not);
		return;
	}
	fprintf(out, "%5.1f -> %5.1f  %5.2f -> %5.2f  %+5.0f%%  %s", 100 * before(vm, TRIAL_WAIT),
		100 * after(vm, TRIAL_WAIT), before(vm, TRIAL_CPUS), after(vm, TRIAL_CPUS),
		percent_of(vm->gain.mean),
		!vm->is_grave		      ? outcome_names[vm->outcome]
		: vm->outcome == OUTCOME_LOST ? "lost gravely"
					      : "may have lost gravely");
	print_remark(out, vm);
	fputc('\n', out);
}

static void print_table(FILE *out, struct ranking ranking)
{
	size_t columns = strlen("VM");

	array_for_each(vm, ranking.vms, ranking.nr)
		columns = greater(columns, strlen(caption_of(*vm).text));
	columns = lesser(columns, MOST_NAME_COLUMNS);
	fprintf(out, "\n%-*s %7s  %14s  %14s  %6s  %s\n", (int)columns, "VM", "PID", "STEAL, %",
		"CPU TIME, CPUs", "SPEED", "OUTCOME");
	array_for_each(vm, ranking.vms, ranking.nr)
		print_line(out, *vm, (int)columns);
}

static void print_probe(FILE *out, const struct trial *trial)
{
	const struct series *probe = &trial->probe;

	fprintf(out, "\nThe probe, where %s is better: %s\n",
		trial->probe_higher_is_better ? "higher" : "lower", verdict_names[probe->verdict]);
	if (series_why_not(probe))
		fprintf(out, "  It is unknown, as %s.\n", series_why_not(probe));
	else
		fprintf(out,
			"  It went from %.4g to %.4g%s%s, and its change lies between %+.3g and "
			"%+.3g.\n",
			probe->sides[SIDE_DEFAULT].mean, probe->sides[SIDE_KVMSCHED].mean,
			trial->probe_unit[0] ? " " : "", name_of(trial->probe_unit).text,
			probe->change.low, probe->change.high);
}

/* It names those that changed most, and counts the rest. */
static void print_those(FILE *out, struct ranking ranking, enum vm_outcome outcome,
			const char *label)
{
	size_t nr = 0;

	for (size_t i = 0; i < ranking.nr; i++) {
		const struct trial_vm *vm =
			ranking.vms[outcome == OUTCOME_GAINED ? i : ranking.nr - 1 - i];

		if (vm->outcome != outcome || nr++ >= MOST_NAMED)
			continue;
		fprintf(out, nr > 1 ? "%s" : LABEL, nr > 1 ? ", " : label);
		fputs(caption_of(vm).text, out);
		if (outcome != OUTCOME_UNKNOWN)
			fprintf(out, " (%+.0f%%)", percent_of(vm->gain.mean));
	}
	if (nr > MOST_NAMED)
		fprintf(out, " and %zu more", nr - MOST_NAMED);
	if (nr)
		fputc('\n', out);
}

/* All of them, however many there are. */
static void print_grave(FILE *out, struct ranking ranking)
{
	size_t nr = 0;

	for (size_t i = ranking.nr; i--;) {
		const struct trial_vm *vm = ranking.vms[i];

		if (vm->is_grave)
			fprintf(out, LABEL "%s %s %.0f%% of its speed\n",
				nr++ ? "" : "Grave:", caption_of(vm).text,
				vm->outcome == OUTCOME_LOST ? "lost" : "may have lost",
				-percent_of(vm->gain.mean));
	}
}

/* NULL where the balance speaks for itself. */
static const char *ground_of(const struct trial *trial)
{
	switch (trial->ground) {
	case GROUND_TOO_SHORT:
		return "Too few pairs of periods were complete.";
	case GROUND_GRAVE_LOSS:
		return trial->verdict
			       ? "A VM lost gravely, and the others gained too little."
			       : "The VMs gained on balance, but a grave loss stands against that.";
	case GROUND_PROBE:
		return trial->verdict ? "The probe decided this."
				      : "The probe and the VMs' figures point opposite ways.";
	default:
		return trial->nr_weighed ? NULL : "Every VM is spare, or was measured too little.";
	}
}

static void print_balance(FILE *out, const struct trial *trial)
{
	size_t counts[NR_OUTCOMES] = { 0 };
	bool leaves_out = false;

	array_for_each(vm, trial->vms, trial->nr_vms) {
		counts[vm->outcome]++;
		leaves_out |= vm->is_spare || vm->excused > 0;
	}
	fprintf(out,
		LABEL "The mean VM's speed changed by %+.1f%% (between %+.1f%% and %+.1f%%).\n",
		"Balance:", 100 * expm1(trial->balance.mean), 100 * expm1(trial->balance.low),
		100 * expm1(trial->balance.high));
	if (leaves_out)
		fprintf(out,
			LABEL "That leaves out spare VMs, and time beyond a VM's fair share.\n",
			"");
	fprintf(out, LABEL "Of %zu VM%s, %zu gained and %zu lost beyond doubt.\n", "",
		trial->nr_vms, trial->nr_vms == 1 ? "" : "s", counts[OUTCOME_GAINED],
		counts[OUTCOME_LOST]);
}

static void print_conclusion(FILE *out, const struct trial *trial, struct ranking ranking)
{
	const struct next_step next = trial_next_step(trial);

	fprintf(out, "\nVerdict: %s\n", verdict_names[trial->verdict]);
	if (ground_of(trial))
		fprintf(out, "%s\n", ground_of(trial));
	fputc('\n', out);
	if (trial->nr_weighed)
		print_balance(out, trial);
	print_those(out, ranking, OUTCOME_GAINED, "Gained:");
	print_those(out, ranking, OUTCOME_GAVE_BACK, "Gave back:");
	print_those(out, ranking, OUTCOME_GAVE_WAY, "Gave way:");
	print_those(out, ranking, OUTCOME_LOST, "Lost:");
	print_grave(out, ranking);
	if (trial->ground != GROUND_TOO_SHORT)
		print_those(out, ranking, OUTCOME_UNKNOWN, "Unknown:");
	fprintf(out, LABEL "%s\n" LABEL "%s\n", "Next:", next.command, "", next.why);
}

static void print_heading(FILE *out, const struct trial *trial)
{
	if (trial->backend)
		fprintf(out, "The default scheduler against kvmsched's %s backend", trial->backend);
	else
		fputs("The default scheduler against itself", out);
	fprintf(out, ": %u of %u pairs of %.1f s periods.\n", trial->nr_pairs, trial->nr_planned,
		trial->period_ms / 1000.0);
	fprintf(out, "Each arrow leads from the default to %s. CPU frequency governor: %s.\n",
		trial->backend ? "kvmsched" : "itself",
		name_of(trial->governors.text[0] ? trial->governors.text : "none").text);
}

int report_trial_text(const struct trial *trial, FILE *out)
{
	AUTO_FREE const struct trial_vm **vms = calloc(trial->nr_vms + 1, sizeof(*vms));
	const struct ranking ranking = { vms, trial->nr_vms };

	if (!vms)
		return -ENOMEM;
	for (size_t i = 0; i < ranking.nr; i++)
		vms[i] = &trial->vms[i];
	array_sort(vms, ranking.nr, sizeof(*vms), by_fortune);

	print_heading(out, trial);
	print_table(out, ranking);
	if (trial->has_probe)
		print_probe(out, trial);
	if (trial_bias(trial))
		fprintf(out, "\nWarning: %s.\n", trial_bias(trial));
	if (trial->has_failed)
		fputs("\nWarning: " TRIAL_FAILURE ".\n", out);
	print_conclusion(out, trial, ranking);
	return 0;
}
