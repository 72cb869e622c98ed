/* SPDX-License-Identifier: GPL-2.0-only */
/* What doctor prints for people. verdicts.h has its JSON. */
#pragma once

#include <stdio.h>

#include "doctor/diagnosis.h"

#define DOCTOR_NOT_CHECKED "disks, the network, shared caches, and anything inside a guest"

struct prospect {
	const char *backend;
	const char *why_usable; /* NULL if it is not */
	const struct obstacles *obstacles;
	const char *risk;
};

struct prospect report_prospect(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
				bool of_scx);

struct summary {
	char text[384];
};

/* A sentence or two on the host; see doctor_summary.c. */
struct summary report_summary(const struct snapshot *snapshot, const struct diagnosis *diagnosis);

void report_doctor_text(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
			FILE *out);
