// SPDX-License-Identifier: GPL-2.0-only
#include "cli/commands.h"
#include "daemon/daemon.h"

unsigned int command_run_mechanisms(void)
{
	return backend_scx.mechanisms;
}

int run_backend(const struct arguments *args, const struct backend_ops *backend)
{
	struct daemon_settings settings = {
		.root = "/",
		.state_dir = args->state_dir,
		.backend = backend,
		.mechanisms = backend->mechanisms & ~args->disabled_mechanisms,
		.vm_globs = args->vm_globs,
		.nr_vm_globs = args->nr_vm_globs,
		.allow_core_sched = args->allow_core_sched,
		.listen = args->listen,
		.config_path = args->config_path,
	};
	struct config_errors errors;
	int err;

	if (config_read(settings.config_path, &settings.config, &errors)) {
		config_log_errors(settings.config_path, &errors);
		return EXIT_USAGE;
	}
	err = args->dry_run ? daemon_dry_run(&settings) : daemon_run(&settings);
	config_free(&settings.config);
	return err;
}

int command_run(const struct arguments *args)
{
	return run_backend(args, &backend_scx);
}
