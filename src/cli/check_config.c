// SPDX-License-Identifier: GPL-2.0-only
#include "base/array.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "report/config.h"

int command_check_config(const struct arguments *args)
{
	AUTO(config_free) struct config config = { 0 };
	struct config_errors errors;
	int err = 0;

	config_read(args->operand, &config, &errors);
	array_for_each(rule, config.rules, args->json ? 0 : config.nr_rules)
		if (rule_is_lax(rule))
			log_warning("%s:%u: %s", rule->file ?: args->operand ?: CONFIG_DEFAULT_PATH, rule->line,
				    RULE_LAX_WARNING);
	if (args->json)
		err = output_json(report_config_json(args->operand, &config, &errors));
	else if (errors.nr)
		config_log_errors(args->operand, &errors);
	else
		printf("The configuration is valid; sections: %zu.\n", config.nr_rules);
	return err ?: (errors.nr ? EXIT_USAGE : 0);
}
