/* SPDX-License-Identifier: GPL-2.0-only */
/* The idle hint: how to add the device to a VM, and what a guest reads from it. */
#pragma once

#include <stdio.h>

#include "hint/device.h"

struct hint_view {
	const struct hint_device *device;
	bool live;
	__u8 states[MAX_CPUS]; /* with their flags */
};

/* @has_unit says that the file is where kvmsched-hint@.service would create it. */
void report_hint_instructions(const char *path, bool has_unit, FILE *out);

void report_hint_table(const struct hint_view *view, FILE *out);

/* From malloc(), or NULL. */
char *report_hint_json(const struct hint_view *view);
