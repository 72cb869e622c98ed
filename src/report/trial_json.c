// SPDX-License-Identifier: GPL-2.0-only
#include "base/array.h"
#include "report/pack.h"
#include "report/trial.h"
#include "report/trial_words.h"

static const char *const coupling_names[NR_COUPLINGS] = {
	[COUPLING_SPINS] = "spins",
	[COUPLING_SLEEPS] = "sleeps",
};

static const char *const ground_names[NR_GROUNDS] = {
	[GROUND_BALANCE] = "balance",
	[GROUND_TOO_SHORT] = "too short",
	[GROUND_GRAVE_LOSS] = "grave loss",
	[GROUND_PROBE] = "probe",
};

static json_t *pack_interval(bool is_known, struct interval interval)
{
	if (!is_known)
		return json_null();
	return json_pack("{s:f, s:f, s:f}", "mean", interval.mean, "low", interval.low, "high",
			 interval.high);
}

/* As kvmsched's speed over the default's. */
static json_t *pack_gain(bool is_known, struct interval gain)
{
	return pack_interval(is_known,
			     (struct interval){ exp(gain.mean), exp(gain.low), exp(gain.high) });
}

static json_t *pack_samples(const struct series *series)
{
	json_t *pairs = json_array();

	for (unsigned int pair = 0; pair < TRIAL_MAX_PAIRS; pair++)
		if (series_has_pair(series, pair))
			pairs = append(pairs, json_pack("[i, f, f]", pair,
							series->values[SIDE_DEFAULT][pair],
							series->values[SIDE_KVMSCHED][pair]));
	return pairs;
}

static json_t *pack_series(const struct series *series)
{
	const bool is_known = !series_why_not(series);
	json_t *object = json_object();

	object = put(object, "pairs", json_integer(series->nr_pairs));
	object = put(object, "default", pack_interval(is_known, series->sides[SIDE_DEFAULT]));
	object = put(object, "kvmsched", pack_interval(is_known, series->sides[SIDE_KVMSCHED]));
	object = put(object, "change", pack_interval(is_known, series->change));
	object = put(object, "verdict", json_string(verdict_names[series->verdict]));
	object = put(object, "samples", pack_samples(series));
	return put(object, "unavailable", pack_optional_text(series_why_not(series)));
}

static json_t *pack_vm(const struct trial_vm *vm)
{
	json_t *object = json_object();

	object = put(object, "name", pack_text(vm->identity.name));
	object = put_aliases(object, &(struct snapshot_vm){ .identity = vm->identity });
	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "verdict", json_string(verdict_names[speed_verdict(vm)]));
	object = put(object, "vcpus", pack_u64(vm->nr_vcpus));
	object = put(object, "spare", json_boolean(vm->is_spare));
	object = put(object, "limited", json_boolean(vm->has_limit));
	object = put(object, "reason",
		     pack_optional_text(speed_verdict(vm) ? trial_figure_keys[vm->reason] : NULL));
	object = put(object, "outcome", json_string(outcome_names[vm->outcome]));
	object = put(object, "grave", json_boolean(vm->is_grave));
	object = put(object, "speed",
		     pack_gain(!series_why_not(&vm->series[TRIAL_SERVED]), vm->gain));
	object = put(object, "coupling", pack_optional_text(coupling_names[vm->coupling]));
	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		object = put(object, trial_figure_keys[id], pack_series(&vm->series[id]));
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
		warnings = append(warnings, json_string(TRIAL_FAILURE));

	document = put(document, "verdict", json_string(verdict_names[trial->verdict]));
	document = put(document, "ground", json_string(ground_names[trial->ground]));
	document = put(document, "balance", pack_gain(trial->nr_weighed, trial->balance));
	document = put(document, "next", pack_text(trial_next_step(trial).command));
	document = put(document, "backend", pack_optional_text(trial->backend));
	document = put(document, "complete", json_boolean(trial->nr_pairs == trial->nr_planned));
	document = put(document, "pairs", json_integer(trial->nr_pairs));
	document = put(document, "period_s", json_real(trial->period_ms / 1000.0));
	document = put(document, "governor", pack_optional_text(trial->governors.text));
	document = put(document, "warnings", warnings);
	document = put(document, "probe", trial->has_probe ? pack_probe(trial) : json_null());
	return finish_document(put(document, "vms", vms));
}
