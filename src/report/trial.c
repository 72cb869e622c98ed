// SPDX-License-Identifier: GPL-2.0-only
#include "report/trial.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "report/pack.h"

#define FAILURE "the scheduler stopped working, which ended the trial"
#define ROW "  %-16s %-20s %-20s %s%s%s\n"

static const char *const verdict_names[NR_VERDICTS] = {
	[VERDICT_NO_DIFFERENCE] = "no difference shown",
	[VERDICT_BETTER] = "better",
	[VERDICT_WORSE] = "worse",
};

static const struct {
	const char *key;
	const char *label;
	double scale;
	const char *sentence; /* names it */
	const char *unit;
} figures[NR_TRIAL_FIGURES] = {
	[TRIAL_WAIT] = { "wait", "wait, %", 100, "its vCPUs' waiting", "%" },
	[TRIAL_TAIL] = { "tail_wait_ms", "tail wait, ms", 1, "its longer waits", " ms" },
	[TRIAL_STACKED] = { "stacked", "stacked, %", 100, "its vCPUs' sharing of one CPU", "%" },
	[TRIAL_SPINS] = { "spins_per_s", "spins a second", 1, "its spinning", " a second" },
	[TRIAL_CPUS] = { "cpu_share", "CPU share, %", 100, "its CPU time", "% of a CPU" },
	[TRIAL_TOGETHER] = { "together", "together, %", 100, "the time that its vCPUs ran together",
			     "%" },
};

static const char *why_not(const struct series *series)
{
	if (series->nr_pairs >= 2)
		return NULL;
	return series->why_not ?: "it was measured in fewer than two pairs of periods";
}

struct cell {
	char text[96];
};

/* To three digits of the largest of its numbers. */
static struct cell cell_of(struct interval interval, double scale, bool is_change)
{
	const double largest = scale * fmax(fabs(interval.low), fabs(interval.high));
	const int decimals = largest > 1e-9 ? (int)fmax(0, fmin(2 - floor(log10(largest)), 6)) : 0;
	struct cell cell;

	snprintf(cell.text, sizeof(cell.text), "%s%.*f [%.*f, %.*f]",
		 is_change && interval.mean > 0 ? "+" : "", decimals, scale * interval.mean,
		 decimals, scale * interval.low, decimals, scale * interval.high);
	return cell;
}

static void print_series(FILE *out, const char *label, const struct series *series, double scale)
{
	if (why_not(series))
		fprintf(out, "  %-16s unavailable: %s\n", label, why_not(series));
	else
		fprintf(out, ROW, label, cell_of(series->sides[SIDE_DEFAULT], scale, false).text,
			cell_of(series->sides[SIDE_KVMSCHED], scale, false).text,
			cell_of(series->change, scale, true).text, series->verdict ? " " : "",
			series->verdict ? verdict_names[series->verdict] : "");
}

static void print_titles(FILE *out, const struct trial *trial)
{
	fprintf(out, ROW, "", "default", trial->backend ? "kvmsched" : "default again", "change",
		"", "");
}

struct next_step {
	char command[4096];
	const char *why;
};

static struct next_step next_step(const struct trial *trial)
{
	const char *options = trial->run_options ?: "";
	struct next_step next = {
		"systemctl start kvmsched",
		"to keep the gain; enable it too, once it has done well through a peak of load"
	};

	if (trial->has_failed) {
		next = (struct next_step){
			"dmesg | grep sched_ext",
			"for the cause; keep the default scheduler until that is mended"
		};
	} else if (trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT ||
		   trial->verdict == VERDICT_NO_DIFFERENCE || !trial->backend) {
		snprintf(next.command, sizeof(next.command), "kvmsched trial --duration %umin%s%s",
			 trial->longer_min, options, trial->probe_options ?: "");
		next.why = trial->backend ? "while the host is at its busiest; or leave it as it is"
					  : "to compare with kvmsched";
		if (trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT)
			next.why = "since a verdict takes five pairs of periods";
	} else if (trial->verdict == VERDICT_WORSE) {
		strcpy(next.command, "kvmsched doctor");
		next.why = "and keep the default scheduler, unless the gains are worth the losses";
	} else if (*options || !trial->has_systemd) {
		snprintf(next.command, sizeof(next.command), "kvmsched run%s", options);
		next.why = trial->has_systemd ? "to keep the gain; the service takes options from "
						"/etc/default/kvmsched"
					      : "to keep the gain";
	}
	return next;
}

static void print_those(FILE *out, const struct trial *trial, enum verdict verdict,
			const char *label)
{
	char name[TEXT_ESCAPED_SIZE(VM_NAME_SIZE)];
	size_t nr = 0;

	array_for_each(vm, trial->vms, trial->nr_vms) {
		const struct series *series = &vm->series[vm->reason];
		const double scale = figures[vm->reason].scale;
		const int decimals = vm->reason == TRIAL_TAIL;

		if (vm->verdict != verdict)
			continue;
		fprintf(out, "%-9s%s: %s went from %.*f to %.*f%s%s\n", nr++ ? "" : label,
			text_escape(name, sizeof(name), vm->name), figures[vm->reason].sentence,
			decimals, scale * series->sides[SIDE_DEFAULT].mean, decimals,
			scale * series->sides[SIDE_KVMSCHED].mean, figures[vm->reason].unit,
			vm->reason == TRIAL_TOGETHER ? ", which counts if they wait for each other"
						     : "");
	}
	if (!nr)
		fprintf(out, "%-9sno VM\n", label);
}

/* Those that came or went, or whose threads are unknown. */
static void print_unjudged(FILE *out, const struct trial *trial)
{
	char name[TEXT_ESCAPED_SIZE(VM_NAME_SIZE)];
	size_t nr = 0;

	array_for_each(vm, trial->vms,
		       trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT ? 0 : trial->nr_vms)
		if (!vm->verdict && vm->series[TRIAL_WAIT].nr_pairs < TRIAL_PAIRS_FOR_VERDICT)
			fprintf(out, "%-9s%s: measured in only %u pairs\n",
				nr++ ? "" : "Unknown:", text_escape(name, sizeof(name), vm->name),
				vm->series[TRIAL_WAIT].nr_pairs);
}

static void print_conclusion(FILE *out, const struct trial *trial)
{
	const struct next_step next = next_step(trial);

	fprintf(out, "\nVerdict: %s\n", verdict_names[trial->verdict]);
	print_those(out, trial, VERDICT_BETTER, "Gained:");
	print_those(out, trial, VERDICT_WORSE, "Lost:");
	print_unjudged(out, trial);
	fprintf(out, "%-9s%s\n%-9s%s\n", "Next:", next.command, "", next.why);
}

void report_trial_text(const struct trial *trial, FILE *out)
{
	char escaped[TEXT_ESCAPED_SIZE(VM_NAME_SIZE)];

	if (trial->backend)
		fprintf(out, "The default scheduler against kvmsched's %s backend", trial->backend);
	else
		fputs("The default scheduler against itself", out);
	fprintf(out, ": %u of %u pairs of %.1f s periods.\n", trial->nr_pairs, trial->nr_planned,
		trial->period_ms / 1000.0);
	fprintf(out, "Brackets hold 95%% intervals. CPU frequency governor: %s.\n",
		text_escape(escaped, sizeof(escaped),
			    trial->governors.text[0] ? trial->governors.text : "none"));

	array_for_each(vm, trial->vms, trial->nr_vms) {
		fprintf(out, "\n%s (pid %d): %s\n", text_escape(escaped, sizeof(escaped), vm->name),
			vm->pid, verdict_names[vm->verdict]);
		print_titles(out, trial);
		for (int id = 0; id < NR_TRIAL_FIGURES; id++)
			print_series(out, figures[id].label, &vm->series[id], figures[id].scale);
	}
	if (trial->has_probe) {
		fprintf(out, "\nThe probe, where %s is better: %s\n",
			trial->probe_higher_is_better ? "higher" : "lower",
			verdict_names[trial->probe.verdict]);
		print_titles(out, trial);
		print_series(out, text_escape(escaped, sizeof(escaped), trial->probe_unit),
			     &trial->probe, 1);
	}
	if (trial_bias(trial))
		fprintf(out, "\nWarning: %s.\n", trial_bias(trial));
	if (trial->has_failed)
		fputs("\nWarning: " FAILURE ".\n", out);
	print_conclusion(out, trial);
}

static json_t *pack_interval(const struct series *series, struct interval interval)
{
	if (why_not(series))
		return json_null();
	return json_pack("{s:f, s:f, s:f}", "mean", interval.mean, "low", interval.low, "high",
			 interval.high);
}

static json_t *pack_series(const struct series *series)
{
	json_t *object = json_object();

	object = put(object, "pairs", json_integer(series->nr_pairs));
	object = put(object, "default", pack_interval(series, series->sides[SIDE_DEFAULT]));
	object = put(object, "kvmsched", pack_interval(series, series->sides[SIDE_KVMSCHED]));
	object = put(object, "change", pack_interval(series, series->change));
	object = put(object, "verdict", json_string(verdict_names[series->verdict]));
	return put(object, "unavailable", pack_optional_text(why_not(series)));
}

static json_t *pack_vm(const struct trial_vm *vm)
{
	json_t *object = json_object();

	object = put(object, "name", pack_text(vm->name));
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "verdict", json_string(verdict_names[vm->verdict]));
	object = put(object, "reason",
		     pack_optional_text(vm->verdict ? figures[vm->reason].key : NULL));
	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		object = put(object, figures[id].key, pack_series(&vm->series[id]));
	return object;
}

static json_t *pack_probe(const struct trial *trial)
{
	json_t *object = pack_series(&trial->probe);

	object = put(object, "unit", pack_optional_text(trial->probe_unit));
	return put(object, "higher_is_better", json_boolean(trial->probe_higher_is_better));
}

char *report_trial_json(const struct trial *trial)
{
	json_t *document = new_document(), *vms = json_array(), *warnings = json_array();

	array_for_each(vm, trial->vms, trial->nr_vms)
		vms = append(vms, pack_vm(vm));
	if (trial_bias(trial))
		warnings = append(warnings, json_string(trial_bias(trial)));
	if (trial->has_failed)
		warnings = append(warnings, json_string(FAILURE));

	document = put(document, "verdict", json_string(verdict_names[trial->verdict]));
	document = put(document, "next", pack_text(next_step(trial).command));
	document = put(document, "backend", pack_optional_text(trial->backend));
	document = put(document, "complete", json_boolean(trial->nr_pairs == trial->nr_planned));
	document = put(document, "pairs", json_integer(trial->nr_pairs));
	document = put(document, "period_s", json_real(trial->period_ms / 1000.0));
	document = put(document, "governor", pack_optional_text(trial->governors.text));
	document = put(document, "warnings", warnings);
	document = put(document, "probe", trial->has_probe ? pack_probe(trial) : json_null());
	return finish_document(put(document, "vms", vms));
}
