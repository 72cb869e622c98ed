/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <signal.h>

/*
 * Blocks SIGINT, SIGTERM and those of a list that ends in 0, and returns a signalfd for them, or
 * logs why it cannot. SIGPIPE is ignored: losing the reader of a log is no reason to stop.
 */
int signals_catch(const int *others);
