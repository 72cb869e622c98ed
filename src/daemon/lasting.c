// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/lasting.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "daemon/state_dir.h"

static unsigned long digest_of_path(const char *path)
{
	AUTO_FREE char *cwd = *path == '/' ? NULL : get_current_dir_name();
	const uLong start = cwd ? crc32_z(0, (const Bytef *)cwd, strlen(cwd)) : 0;

	return crc32_z(start, (const Bytef *)path, strlen(path));
}

void lasting_choose(struct daemon_settings *settings)
{
	const char *path = settings->config_path;

	/* systemd sets this. */
	settings->lasting_dir = getenv("STATE_DIRECTORY");
	if (settings->lasting_dir)
		return;
	settings->is_by_hand = true;
	/* The lock of the state directory has to cover these files too. */
	settings->lasting_dir = strcmp(settings->state_dir, STATE_DIR_DEFAULT) == 0
					? LASTING_DIR_DEFAULT
					: settings->state_dir;
	/* A file that is tried by hand neither gets the unit's last good settings nor ends them. */
	if (path && strcmp(path, CONFIG_DEFAULT_PATH) != 0)
		snprintf(settings->kept_name, sizeof(settings->kept_name), "last-good-%08lx.conf",
			 digest_of_path(path));
}

void lasting_prepare(struct daemon_settings *settings)
{
	const char *path = settings->lasting_dir;

	if (!path || ((!mkdir(path, 0700) || errno == EEXIST) && !access(path, W_OK)))
		return;
	log_warning("cannot use %s: %s; burst credit and the last good settings will not outlast a "
		    "boot",
		    path, strerror(errno));
	settings->lasting_dir = settings->state_dir;
}
