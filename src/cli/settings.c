// SPDX-License-Identifier: GPL-2.0-only
#include "cli/settings.h"

#include <string.h>

#include "host/kernel.h"
#include "sched/mechanism.h"

/* Any other obstacle to scx can be put right, and a quiet fallback would hide it. */
static const struct backend_ops *choose_backend(const struct arguments *args,
						const char **ret_reason)
{
	bool has_sched_ext;

	if (args->backend) {
		*ret_reason = "--backend asks for it";
		return strcmp(args->backend, backend_scx.name) ? &backend_affinity : &backend_scx;
	}
	has_sched_ext = strcmp(kernel_sched_ext(args->root).state, SCHED_EXT_UNAVAILABLE) != 0;
	*ret_reason = has_sched_ext ? "this kernel has sched_ext" : "this kernel has no sched_ext";
	return has_sched_ext ? &backend_scx : &backend_affinity;
}

struct daemon_settings settings_without_config(const struct arguments *args,
					       const struct backend_ops *backend)
{
	struct daemon_settings settings = {
		.root = "/",
		.state_dir = args->state_dir,
		.vms = args->vms,
		.allow_core_sched = args->allow_core_sched,
		.dry_run = args->dry_run,
		.listen = args->listen,
		.config_path = args->config_path,
	};

	settings.backend = backend ?: choose_backend(args, &settings.backend_reason);
	settings.mechanisms = settings.backend->mechanisms & ~args->disabled_mechanisms;
	return settings;
}

bool settings_from_arguments(const struct arguments *args, const struct backend_ops *backend,
			     struct daemon_settings *ret)
{
	struct config_errors errors;

	*ret = settings_without_config(args, backend);
	if (config_read_in_time(ret->config_path, &ret->config, &errors) == 0)
		return true;
	config_log_errors(ret->config_path, &errors);
	return false;
}

void settings_leave_no_trace(struct daemon_settings *settings)
{
	settings->config.listen = (struct address){ 0 };
	settings->mechanisms &= ~MECHANISM_BIT(MECHANISM_NUMA);
}
