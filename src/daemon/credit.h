/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Burst credit. A VM draws on it for what it uses beyond its baseline, and earns back what it
 * leaves of that. The account is what has been drawn, so a VM that has none is full. It reads and
 * changes nothing, and knows no time of day.
 */
#pragma once

#include <stdbool.h>

struct credit_rule {
	double baseline; /* in CPUs, and fewer than the vCPUs */
	double credit_s; /* for which all of them may run from a full balance */
	unsigned int nr_vcpus;
};

struct credit {
	/* Of credit_s. It is not CPU time, as a VM's vCPUs come one by one when it boots. */
	double drawn_s;
	bool is_spent;
};

/* The VM has used so much CPU time in the last @elapsed_s, which is about a second, or 0. */
struct credit credit_advance(struct credit credit, const struct credit_rule *rule, double used_s,
			     double elapsed_s);

/* For how long all of its vCPUs may still run. */
double credit_balance_s(struct credit credit, const struct credit_rule *rule);
