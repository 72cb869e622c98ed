// SPDX-License-Identifier: GPL-2.0-only
#include "config/keys.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "stats/names.h"

#define MAX_CREDIT_DAYS 366

char *keys_unwrap(char *text)
{
	size_t length;

	text += strspn(text, " \t");
	for (length = strlen(text); length && isblank((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* Returns the index of the word, or -1 once it has said what is wrong. */
static int choose(struct place_in_file *place, const char *what, const char *word,
		  const char *const *words, size_t nr_words)
{
	int nearest = text_nearest(word, words, nr_words);
	char all[256], *end = all;

	if (nearest >= 0 && strcasecmp(word, words[nearest]) == 0)
		return nearest;
	for (size_t i = 0; i < nr_words; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), words[i]);
	if (nearest >= 0)
		REFUSE(place, "unknown %s '%s'; did you mean '%s'?", what, word, words[nearest]);
	else
		REFUSE(place, "unknown %s '%s'; choose from %s", what, word, all);
	return -1;
}

static bool read_yes_or_no(struct place_in_file *place, const char *value)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasecmp(value, words[i]) == 0)
			return i % 2;
	REFUSE(place, "'%s' is neither yes nor no", value);
	return false;
}

static void set_version(struct place_in_file *place, char *value)
{
	unsigned int version;

	if (!text_match_number(value, "", "", &version) || version != CONFIG_VERSION)
		REFUSE(place, "this kvmsched reads version %d of the format, not '%s'",
		       CONFIG_VERSION, value);
}

/* Returns a bit for each word of a list. */
static unsigned int choose_several(struct place_in_file *place, const char *what, char *list,
				   const char *const *words, size_t nr_words)
{
	unsigned int chosen = 0;
	char *rest;

	if (strcasecmp(list, "none") == 0)
		return 0;
	for (char *word = strtok_r(list, ", \t", &rest); word;
	     word = strtok_r(NULL, ", \t", &rest)) {
		int index;

		for (char *gap = word; (gap = strchr(gap, '_'));)
			*gap = '-';
		index = choose(place, what, keys_unwrap(word), words, nr_words);
		chosen |= index >= 0 ? 1U << index : 0;
	}
	return chosen;
}

static void set_disable(struct place_in_file *place, char *value)
{
	place->config->disabled_mechanisms =
		choose_several(place, "mechanism", value, mechanism_names, NR_MECHANISMS);
}

static void set_listen(struct place_in_file *place, char *value)
{
	if (*value && strcasecmp(value, "off") != 0 && address_parse(value, &place->config->listen))
		REFUSE(place, "'%s' is not an address and a port, such as " ADDRESS_EXAMPLES,
		       value);
}

static void set_allow_core_sched(struct place_in_file *place, char *value)
{
	place->config->allow_core_sched = read_yes_or_no(place, value);
}

static void set_share_by(struct place_in_file *place, char *value)
{
	int rule = choose(place, "rule", value, share_by_names, NR_SHARE_RULES);

	place->config->share_by = rule >= 0 ? rule : SHARE_BY_KERNEL;
}

static void set_turn(struct place_in_file *place, const char *value, enum vm_class class)
{
	uint64_t ns = 0;
	int err = text_parse_duration(value, 0, &ns);

	if (err == -ENODATA)
		REFUSE(place, "'%s' needs a unit, as in 3ms or 1500us", value);
	else if (err)
		REFUSE(place, "'%s' is not a duration such as 3ms or 1.5ms", value);
	else if (ns < TERMS_MIN_TURN_NS || ns > TERMS_MAX_TURN_NS)
		REFUSE(place, "a turn lasts from %llums to %llums, not '%s'",
		       TERMS_MIN_TURN_NS / MSEC, TERMS_MAX_TURN_NS / MSEC, value);
	place->config->turn_ns[class] = ns;
}

static void set_latency_turn(struct place_in_file *place, char *value)
{
	set_turn(place, value, CLASS_LATENCY);
}

static void set_throughput_turn(struct place_in_file *place, char *value)
{
	set_turn(place, value, CLASS_THROUGHPUT);
}

static struct vm_rule *current_rule(const struct place_in_file *place)
{
	return &place->config->rules[place->config->nr_rules - 1];
}

/* The settings of the present section, which from now on has @setting. */
static struct vm_settings *settings_with(const struct place_in_file *place, enum setting setting)
{
	current_rule(place)->settings.are_set |= 1U << setting;
	return &current_rule(place)->settings;
}

static void set_include(struct place_in_file *place, char *value)
{
	text_copy(place->include, sizeof(place->include), value);
}

static void set_class(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_CLASS)->class =
		most(choose(place, "class", value, class_names, NR_CLASSES), 0);
}

static void set_opt_out(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_OPT_OUT)->opted_out = read_yes_or_no(place, value);
}

static void set_whole_cores(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_WHOLE_CORES)->whole_cores = read_yes_or_no(place, value);
}

static bool is_cpus(const char *unit)
{
	return !*unit || strcasecmp(unit, "cpu") == 0 || strcasecmp(unit, "cpus") == 0;
}

/* @none is the least amount as @key takes it, which lifts what an earlier section has set. */
static struct amount read_amount(struct place_in_file *place, const char *key, const char *none,
				 const char *value)
{
	const bool is_service = current_rule(place)->kind == RULE_BY_SERVICE;
	const size_t length = strspn(value, "0123456789.");
	const char *unit = value + length + strspn(value + length, " \t");
	char *end;
	const struct amount amount = { strtod(value, &end), strcmp(unit, "%") == 0 };

	if (strcasecmp(value, "none") == 0)
		return (struct amount){ 0 };
	if (is_service && (amount.is_percent || strcasecmp(value, "all") == 0))
		REFUSE(place, "a service has no vCPUs; give its %s in CPUs, not as '%s'", key,
		       value);
	else if (strcasecmp(value, "all") == 0)
		return (struct amount){ 100, true };
	else if (!length || end != value + length || !(amount.is_percent || is_cpus(unit)))
		REFUSE(place, "'%s' is not a number of CPUs, such as 2 or 0.5%s", value,
		       is_service ? "" : ", nor a part of the vCPUs, such as 25%");
	else if (!amount.number && strcmp(none, "0") != 0)
		REFUSE(place, "a %s of '%s' would stop the VM; 'none' lifts it", key, value);
	else if (amount.is_percent && (amount.number > 100 || (amount.number && amount.number < 1)))
		REFUSE(place, "a %s is from 1%% to 100%% of the VM's vCPUs, not '%s'", key, value);
	else if (amount.number > MAX_CPUS || (amount.number && amount.number < 0.01))
		REFUSE(place, "a %s is %s, or from 0.01 to %d CPUs, not '%s'", key, none, MAX_CPUS,
		       value);
	return amount;
}

static void set_reserve(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_RESERVE)->reserve = read_amount(place, "reserve", "0", value);
}

static void set_limit(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_LIMIT)->limit = read_amount(place, "limit", "none", value);
}

static void set_baseline(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_BASELINE)->baseline =
		read_amount(place, "baseline", "none", value);
}

static void set_credit(struct place_in_file *place, char *value)
{
	const bool is_none = strcasecmp(value, "none") == 0 || strcmp(value, "0") == 0;
	uint64_t ns = 0;
	const int err = is_none ? 0 : text_parse_duration(value, 0, &ns);

	if (err == -ENODATA)
		REFUSE(place, "'%s' needs a unit, as in 30s, 10min or 2h", value);
	else if (err)
		REFUSE(place, "'%s' is not a duration such as 10min or 1.5h", value);
	else if (ns && (ns < SECOND || ns > MAX_CREDIT_DAYS * 86400 * SECOND))
		REFUSE(place, "credit lasts from 1s to %d days, not '%s'", MAX_CREDIT_DAYS, value);
	settings_with(place, SETTING_CREDIT)->credit_s = (double)ns / SECOND;
}

static void set_when_spent(struct place_in_file *place, char *value)
{
	settings_with(place, SETTING_WHEN_SPENT)->when_spent =
		most(choose(place, "value", value, when_spent_names, NR_WHEN_SPENT), 0);
}

static void set_ignore(struct place_in_file *place, char *value)
{
	current_rule(place)->ignored =
		choose_several(place, "finding", value, finding_names, NR_FINDINGS);
}

static const struct key {
	const char *name;
	void (*set)(struct place_in_file *place, char *value);
	bool for_vm;
	bool may_be_empty;
} keys[NR_KEYS] = {
	{ "version", set_version, false, false },
	{ "disable", set_disable, false, true },
	{ "listen", set_listen, false, true },
	{ "allow_core_sched", set_allow_core_sched, false, false },
	{ "share_by", set_share_by, false, false },
	{ "latency_turn", set_latency_turn, false, false },
	{ "throughput_turn", set_throughput_turn, false, false },
	{ "include", set_include, false, false },
	{ "class", set_class, true, false },
	{ "opt_out", set_opt_out, true, false },
	{ "reserve", set_reserve, true, false },
	{ "whole_cores", set_whole_cores, true, false },
	{ "limit", set_limit, true, false },
	{ "baseline", set_baseline, true, false },
	{ "credit", set_credit, true, false },
	{ "when_spent", set_when_spent, true, false },
	{ "ignore", set_ignore, true, true },
};

void keys_begin_vm_section(struct place_in_file *place)
{
	for (int i = 0; i < NR_KEYS; i++)
		if (keys[i].for_vm)
			place->set_on_line[i] = 0;
}

static int find_key(struct place_in_file *place, char *name)
{
	const char *names[NR_KEYS];

	for (char *gap = name; (gap = strpbrk(gap, "- "));)
		*gap = '_';
	for (int i = 0; i < NR_KEYS; i++)
		names[i] = keys[i].name;
	return choose(place, "key", name, names, NR_KEYS);
}

void keys_set(struct place_in_file *place, char *name, char *value)
{
	const int index = find_key(place, keys_unwrap(name));
	const struct key *key;

	if (index < 0)
		return;
	key = &keys[index];
	value = keys_unwrap(value);
	if (key->for_vm != place->in_vm_section) {
		REFUSE(place, "'%s' belongs in %s", key->name,
		       key->for_vm ? "a section for VMs, such as [vm NAME]"
				   : "the [global] section");
		return;
	}
	if (key->for_vm && current_rule(place)->kind == RULE_BY_SERVICE && key->set != set_reserve)
		REFUSE(place, "a [service] section takes only 'reserve', not '%s'", key->name);
	else if (place->set_on_line[index] && key->set != set_include)
		REFUSE(place, "'%s' is already set on line %u", key->name,
		       place->set_on_line[index]);
	else if (place->global_keys >> index & 1 && key->set != set_include)
		REFUSE(place, "'%s' is already set in another file", key->name);
	else if (!*value && !key->may_be_empty)
		REFUSE(place, "'%s' needs a value", key->name);
	else
		key->set(place, value);
	place->set_on_line[index] = place->line;
	/* Each file may state its version. */
	place->global_keys |= key->for_vm || key->set == set_version ? 0 : 1U << index;
}
