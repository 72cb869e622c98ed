// SPDX-License-Identifier: GPL-2.0-only
#include "report/config.h"

#include <stdio.h>

#include "base/array.h"
#include "report/pack.h"

static json_t *pack_if(const struct vm_rule *rule, enum setting setting, json_t *value)
{
	if (settings_have(&rule->settings, setting))
		return value;
	json_decref(value);
	return json_null();
}

/* An amount is under @key if it is in CPUs, and else under KEY_percent. */
static json_t *put_amount(json_t *section, const char *key, const struct vm_rule *rule,
			  enum setting setting, struct amount amount)
{
	char percent_key[32];

	snprintf(percent_key, sizeof(percent_key), "%s_percent", key);
	section = put(section, key,
		      amount.is_percent ? json_null()
					: pack_if(rule, setting, pack_cpus(amount_for(amount, 0))));
	return put(section, percent_key,
		   amount.is_percent ? json_real(amount.number) : json_null());
}

static json_t *pack_rule(const struct vm_rule *rule)
{
	const struct vm_settings *settings = &rule->settings;
	json_t *section = put(json_object(), "match", pack_text(rule->pattern));

	section = put(section, "by", json_string(rule_kind_names[rule->kind]));
	section = put(section, "class",
		      pack_if(rule, SETTING_CLASS, json_string(class_names[settings->class])));
	section = put(section, "opt_out",
		      pack_if(rule, SETTING_OPT_OUT, json_boolean(settings->opted_out)));
	section = put_amount(section, "reserve", rule, SETTING_RESERVE, settings->reserve);
	section = put_amount(section, "limit", rule, SETTING_LIMIT, settings->limit);
	section = put_amount(section, "baseline", rule, SETTING_BASELINE, settings->baseline);
	section = put(section, "credit_seconds",
		      pack_if(rule, SETTING_CREDIT, json_real(settings->credit_s)));
	section = put(section, "when_spent",
		      pack_if(rule, SETTING_WHEN_SPENT,
			      json_string(when_spent_names[settings->when_spent])));
	section = put(section, "whole_cores",
		      pack_if(rule, SETTING_WHOLE_CORES, json_boolean(settings->whole_cores)));
	return put(section, "ignore", pack_names(rule->ignored, finding_names, NR_FINDINGS));
}

static json_t *pack_settings(const struct config *config)
{
	json_t *object = json_object(), *rules = json_array();

	array_for_each(rule, config->rules, config->nr_rules)
		rules = append(rules, pack_rule(rule));
	object = put(object, "disable", pack_mechanisms(config->disabled_mechanisms));
	object = put(object, "listen", pack_optional_text(config->listen.text));
	object = put(object, "allow_core_sched", json_boolean(config->allow_core_sched));
	object = put(object, "share_by", json_string(share_by_names[config->share_by]));
	object = put(object, "latency_turn_us", pack_u64(config_turn_us(config, CLASS_LATENCY)));
	object = put(object, "throughput_turn_us",
		     pack_u64(config_turn_us(config, CLASS_THROUGHPUT)));
	return put(object, "vms", rules);
}

char *report_config_json(const char *path, const struct config *config,
			 const struct config_errors *errors)
{
	json_t *document = new_document(), *list = json_array();

	for (size_t i = 0; i < errors->nr; i++) {
		const struct config_error *error = &errors->items[i];
		json_t *object = put(json_object(), "line", pack_optional_number(error->line));

		object = put(object, "file", pack_optional_text(error->file));
		list = append(list, put(object, "message", pack_text(error->message)));
	}
	document = put(document, "file", pack_text(path));
	document = put(document, "valid", json_boolean(!errors->nr));
	document = put(document, "errors", list);
	list = json_array();
	array_for_each(rule, config->rules, config->nr_rules)
		if (rule_is_lax(rule))
			list = append(list, json_pack("{s:i, s:o, s:s}", "line", rule->line, "file",
						      pack_optional_text(rule->file), "message",
						      RULE_LAX_WARNING));
	document = put(document, "warnings", list);
	document = put(document, "settings", errors->nr ? json_null() : pack_settings(config));
	return finish_document(document);
}
