/* SPDX-License-Identifier: GPL-2.0-only */
/* The operator's command that measures something during a trial. Calls log their own errors. */
#pragma once

#include "base/child.h"

struct probe_reading {
	double value;
	char unit[32]; /* may be empty */
};

/* These return 0 or a negative errno. */
int probe_start(struct child *probe, const char *command);

/* For a probe that has ended. It kills whatever the command has left running. */
int probe_finish(struct child *probe, struct probe_reading *ret);

/* Takes the last line that is not blank, which is a number and perhaps a unit. It cuts the text. */
int probe_parse(char *output, struct probe_reading *ret);

/* Kills the probe, if there is one. */
void probe_abandon(struct child *probe);
