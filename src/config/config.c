// SPDX-License-Identifier: GPL-2.0-only
#include "config/config.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/chore.h"
#include "base/cleanup.h"
#include "config/marks.h"
#include "config/parse.h"
#include "config/source.h"

static const __u64 usual_turn_ns[NR_CLASSES] = {
	[CLASS_LATENCY] = 1 * MSEC,
	[CLASS_THROUGHPUT] = 12 * MSEC,
};

static int parse(const char *path, const char *text, bool includes, const char *earlier,
		 struct config *ret, struct config_errors *ret_errors)
{
	AUTO(config_free) struct config config = { .text = strdup(text) };

	ret_errors->nr = ret_errors->nr_unreadable = 0;
	if (!config.text ||
	    parse_config(path ?: CONFIG_DEFAULT_PATH, includes, earlier, &config, ret_errors)) {
		config_add_error(ret_errors, 0, "out of memory");
		return -EINVAL;
	}
	if (ret_errors->nr)
		return -EINVAL;
	config.digest = marks_digest(config.whole_text);
	*ret = TAKE(config);
	return 0;
}

int config_parse(const char *path, const char *text, bool includes, struct config *ret,
		 struct config_errors *ret_errors)
{
	return parse(path, text, includes, NULL, ret, ret_errors);
}

int config_parse_after(const char *path, const char *text, const char *earlier, struct config *ret,
		       struct config_errors *ret_errors)
{
	return parse(path, text, true, earlier, ret, ret_errors);
}

int config_read(const char *path, struct config *ret, struct config_errors *ret_errors)
{
	AUTO_FREE char *text = NULL;
	const char *why_not;

	ret_errors->nr = ret_errors->nr_unreadable = 0;
	/* A link into a file system that is away is an error, and not the same as no file. */
	if (!path && faccessat(AT_FDCWD, CONFIG_DEFAULT_PATH, F_OK, AT_SYMLINK_NOFOLLOW) &&
	    errno == ENOENT) {
		*ret = (struct config){ 0 };
		return 0;
	}
	why_not = source_read(path ?: CONFIG_DEFAULT_PATH, &text);
	if (!why_not)
		return config_parse(path, text, true, ret, ret_errors);
	config_add_error(ret_errors, 0, "cannot read the configuration: %s", why_not);
	return -EINVAL;
}

struct attempt {
	char *path;
	struct config config;
	struct config_errors errors;
};

static void attempt_run(void *data)
{
	struct attempt *attempt = data;

	config_read(attempt->path, &attempt->config, &attempt->errors);
}

static void attempt_free(void *data)
{
	AUTO_FREE struct attempt *attempt = data;

	config_free(&attempt->config);
	free(attempt->path);
}

int config_read_in_time(const char *path, struct config *ret, struct config_errors *ret_errors)
{
	AUTO(chore_end) struct chore *chore = NULL;
	struct attempt *attempt = calloc(1, sizeof(*attempt));

	ret_errors->nr = ret_errors->nr_unreadable = 0;
	if (attempt && path && !(attempt->path = strdup(path)))
		free(TAKE(attempt));
	chore = attempt ? chore_start(attempt_run, attempt_free, attempt) : NULL;
	attempt = chore ? chore_result(chore, CONFIG_LATE_AFTER_MS) : NULL;
	if (attempt)
		*ret_errors = attempt->errors;
	else if (chore)
		config_add_lateness(ret_errors);
	else
		config_add_error(ret_errors, 0, "out of memory");
	if (!attempt || ret_errors->nr)
		return -EINVAL;
	*ret = TAKE(attempt->config);
	return 0;
}

void config_free(struct config *config)
{
	array_for_each(rule, config->rules, config->nr_rules) {
		free(rule->pattern);
		free(rule->file);
	}
	free(config->rules);
	free(config->text);
	free(config->whole_text);
	*config = (struct config){ 0 };
}

unsigned int config_turn_us(const struct config *config, enum vm_class class)
{
	return (config->turn_ns[class] ?: usual_turn_ns[class]) / USEC;
}

struct vm_settings config_settings(const struct config *config, const struct vm_label *label)
{
	struct vm_settings settings = { 0 };

	array_for_each(rule, config->rules, config->nr_rules)
		if (rule_matches(rule, label))
			rule_apply(rule, &settings);
	return settings;
}

unsigned int config_service_reserve(const struct config *config, const char *name)
{
	struct vm_settings settings = { 0 };

	array_for_each(rule, config->rules, config->nr_rules)
		if (rule_matches_service(rule, name))
			rule_apply(rule, &settings);
	return amount_for(settings.reserve, 0);
}

bool config_has_rule(const struct config *config, enum rule_kind kind)
{
	array_for_each(rule, config->rules, config->nr_rules)
		if (rule->kind == kind)
			return true;
	return false;
}

unsigned int config_ignored(const struct config *config, const struct vm_label *label)
{
	unsigned int ignored = 0;

	array_for_each(rule, config->rules, config->nr_rules)
		ignored |= rule_matches(rule, label) ? rule->ignored : 0;
	return ignored;
}
