// SPDX-License-Identifier: GPL-2.0-only
#include "base/log.h"
#include "cli/commands.h"
#include "cli/settings.h"
#include "daemon/daemon.h"

#define DRY_RUN_MS 3000

unsigned int command_mechanisms(bool in_guest)
{
	return (in_guest ? &backend_guest : &backend_scx)->mechanisms;
}

int run_backend(const struct arguments *args, const struct backend_ops *backend)
{
	struct daemon_settings settings;
	int err;

	if (args->duration_ms && !args->dry_run) {
		log_error("--duration goes with --dry-run");
		return EXIT_USAGE;
	}
	if (!settings_from_arguments(args, backend, &settings))
		return EXIT_USAGE;
	err = args->dry_run ? daemon_dry_run(&settings, args->duration_ms ?: DRY_RUN_MS)
			    : daemon_run(&settings);
	config_free(&settings.config);
	return err;
}

int command_run(const struct arguments *args)
{
	return run_backend(args, NULL);
}
