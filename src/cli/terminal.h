/* SPDX-License-Identifier: GPL-2.0-only */
/* top on a terminal. This is the only user of ncurses. */
#pragma once

#include "cli/watch.h"

/* Shows a watch that has been started, until the user quits. Logs its errors. */
int terminal_run(struct watch *watch);
