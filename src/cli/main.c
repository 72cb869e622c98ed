// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>

#include "base/cleanup.h"
#include "cli/command_line.h"
#include "cli/output.h"
#include "host/container.h"

int main(int argc, char **argv)
{
	AUTO(arguments_free) struct arguments args = { 0 };
	int err = command_line_parse(argc, argv, &args);

	if (err)
		return err == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;

	container_see_host_cgroups();
	if (args.help)
		command_line_print_help(args.command, stdout);
	else if (args.version)
		puts("kvmsched " KVMSCHED_VERSION);
	else
		err = args.command->run(&args);
	return err < 0 || output_flush() ? EXIT_FAILURE : err;
}
