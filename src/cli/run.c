// SPDX-License-Identifier: GPL-2.0-only
#include "base/log.h"
#include "cli/commands.h"
#include "cli/settings.h"
#include "daemon/daemon.h"
#include "daemon/lasting.h"
#include "daemon/reread.h"

#define DRY_RUN_MS 3000

unsigned int command_mechanisms(bool in_guest)
{
	return (in_guest ? &backend_guest : &backend_scx)->mechanisms;
}

int run_backend(const struct arguments *args, const struct backend_ops *backend)
{
	struct daemon_settings settings = settings_without_config(args, backend);
	int err;

	if (args->duration_ms && !args->dry_run) {
		log_error("--duration goes with --dry-run");
		return EXIT_USAGE;
	}
	/* A guest has no credit to keep, and its unit may not write to /var/lib. */
	if (backend != &backend_guest)
		lasting_choose(&settings);
	if (!reread_first(&settings))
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
