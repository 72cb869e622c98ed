// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "daemon/state_dir.h"
#include "hint/file.h"
#include "report/hint.h"

int command_hint(const struct arguments *args)
{
	char path[PATH_MAX];
	int err;

	if (!hint_file_name_is_valid(args->operand)) {
		log_error("a hint file's name has up to 64 letters, digits, '_', '.' and '-', and "
			  "starts with neither of the last two: not '%s'",
			  args->operand);
		return EXIT_USAGE;
	}
	err = hint_file_create(args->state_dir, args->operand, path);
	if (!err)
		report_hint_instructions(path, strcmp(args->state_dir, STATE_DIR_DEFAULT) == 0,
					 stdout);
	return err;
}
