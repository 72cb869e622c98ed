// SPDX-License-Identifier: GPL-2.0-only
#include "cli/settings_file.h"

#include <string.h>
#include <sys/stat.h>

#include "base/array.h"

enum need {
	NEEDS_NOTHING, /* It only tells doctor what to ignore. */
	NEEDS_DAEMON,
	NEEDS_SCX,
};

static enum need need_of_rule(const struct vm_rule *rule)
{
	if (rule->settings.class != CLASS_NORMAL || rule_unkept_by_affinity(rule).text[0])
		return NEEDS_SCX;
	return rule->settings.are_set ? NEEDS_DAEMON : NEEDS_NOTHING;
}

/* Equal paths count even if the file has been deleted. */
static bool is_same_file(const char *ours, const char *daemons)
{
	struct stat a, b;

	return strcmp(ours, daemons) == 0 || (!stat(ours, &a) && !stat(daemons, &b) &&
					      a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

struct settings_file settings_file_describe(const struct arguments *args,
					    const struct config *config,
					    const struct config_errors *errors,
					    const struct daemon_state *daemon)
{
	struct settings_file file = { .path = args->config_path ?: CONFIG_DEFAULT_PATH,
				      .digest = config->digest,
				      .is_valid = !errors->nr };

	array_for_each(error, errors->items, errors->nr)
		file.has_mistakes |= error->line != 0;
	array_for_each(rule, config->rules, config->nr_rules) {
		file.nr_sections += need_of_rule(rule) != NEEDS_NOTHING;
		file.nr_beyond_affinity += need_of_rule(rule) == NEEDS_SCX;
	}
	/* With --root, the default path leads to a container's own file, and not to the host's. */
	file.is_the_daemons = (args->config_path || strcmp(args->root, "/") == 0) &&
			      is_same_file(file.path, daemon->config_path);
	return file;
}
