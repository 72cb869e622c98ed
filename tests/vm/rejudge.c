// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the JSON of a trial, judges its samples by this tree's rule, and prints the report again:
 * as JSON, or with any argument as text. A changed rule can thus be checked without the lab.
 */
#include <err.h>
#include <jansson.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "report/trial.h"
#include "report/trial_words.h"

static void read_series(json_t *figure, struct series *series)
{
	json_t *sample;
	size_t index;

	json_array_foreach(json_object_get(figure, "samples"), index, sample) {
		double values[NR_SIDES];
		int pair;

		if (json_unpack(sample, "[iFF]", &pair, &values[SIDE_DEFAULT],
				&values[SIDE_KVMSCHED]) ||
		    pair < 0 || pair >= TRIAL_MAX_PAIRS)
			errx(EXIT_FAILURE, "a sample is not a pair's number and two figures");
		for (int side = 0; side < NR_SIDES; side++)
			series_put(series, side, pair, figure_of(values[side]));
	}
}

static void read_vm(json_t *object, struct trial *trial)
{
	struct snapshot_vm found = { 0 };
	int nr_vcpus, is_spare, has_limit;
	struct trial_vm *vm;
	const char *name;

	if (json_unpack(object, "{s:s, s:i, s:i, s:b, s:b}", "name", &name, "pid", &found.pid,
			"vcpus", &nr_vcpus, "spare", &is_spare, "limited", &has_limit))
		errx(EXIT_FAILURE, "a VM lacks a field");
	text_copy(found.identity.name, sizeof(found.identity.name), name);
	found.nr_vcpus = nr_vcpus;
	vm = trial_vm(trial, &found);
	if (!vm)
		err(EXIT_FAILURE, "realloc");
	vm->most_cpus = nr_vcpus;
	vm->is_spare = is_spare;
	vm->has_limit = has_limit;
	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		read_series(json_object_get(object, trial_figure_keys[id]), &vm->series[id]);
}

int main(int argc, char **argv)
{
	json_auto_t *document = json_loadf(stdin, 0, NULL);
	AUTO(trial_free) struct trial trial = { .has_systemd = true, .longer_min = 10 };
	AUTO_FREE char *json = NULL;
	json_t *vms, *backend, *vm;
	double period_s;
	size_t index;

	if (json_unpack(document, "{s:i, s:F, s:o, s:o}", "pairs", &trial.nr_pairs, "period_s",
			&period_s, "backend", &backend, "vms", &vms) ||
	    trial.nr_pairs > TRIAL_MAX_PAIRS)
		errx(EXIT_FAILURE, "the input is not the JSON of a trial");
	trial.backend = json_string_value(backend);
	trial.nr_planned = trial.nr_pairs;
	trial.period_ms = (unsigned int)(1000 * period_s);
	json_array_foreach(vms, index, vm)
		read_vm(vm, &trial);
	trial_judge(&trial);
	if (argc > 1)
		return report_trial_text(&trial, stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	json = report_trial_json(&trial);
	return json && puts(json) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
