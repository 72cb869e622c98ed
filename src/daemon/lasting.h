/* SPDX-License-Identifier: GPL-2.0-only */
/* The directory for what outlasts a boot: burst credit, and the last good settings. */
#pragma once

#include "daemon/settings.h"

#define LASTING_DIR_DEFAULT "/var/lib/kvmsched"

/* Fills in the settings' lasting_dir, kept_name and is_by_hand. It touches no file. */
void lasting_choose(struct daemon_settings *settings);

/* Creates the directory. If it cannot be written, warns and uses the state directory. */
void lasting_prepare(struct daemon_settings *settings);
