// SPDX-License-Identifier: GPL-2.0-only
#include "base/array.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "report/config.h"

int command_check_config(const struct arguments *args)
{
	const char *path = args->operand ?: CONFIG_DEFAULT_PATH;
	AUTO(config_free) struct config config = { 0 };
	struct config_errors errors;
	int err = 0;

	config_read_in_time(path, &config, &errors);
	array_for_each(rule, config.rules, args->json ? 0 : config.nr_rules)
		if (rule_is_lax(rule))
			log_warning("%s:%u: %s", rule->file ?: path, rule->line, RULE_LAX_WARNING);
	if (args->json)
		err = output_json(report_config_json(path, &config, &errors));
	else if (errors.nr)
		config_log_errors(path, &errors);
	else
		printf("The configuration is valid; sections: %zu.\n", config.nr_rules);
	return err ?: (errors.nr ? EXIT_USAGE : 0);
}
