// SPDX-License-Identifier: GPL-2.0-only
#include "cli/commands.h"
#include "daemon/daemon.h"

int command_restore(const struct arguments *args)
{
	return daemon_restore("/", args->state_dir);
}
