// SPDX-License-Identifier: GPL-2.0-only
#include "cli/commands.h"
#include "cli/settings.h"
#include "daemon/daemon.h"

unsigned int command_run_mechanisms(void)
{
	return backend_scx.mechanisms;
}

int run_backend(const struct arguments *args, const struct backend_ops *backend)
{
	struct daemon_settings settings;
	int err;

	if (!settings_from_arguments(args, backend, &settings))
		return EXIT_USAGE;
	err = args->dry_run ? daemon_dry_run(&settings) : daemon_run(&settings);
	config_free(&settings.config);
	return err;
}

int command_run(const struct arguments *args)
{
	return run_backend(args, NULL);
}
