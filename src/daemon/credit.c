// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/credit.h"

#include <math.h>

/* The daemon looks this often. So a VM needs as much credit to be let go, and is held half as
 * early. */
#define STEP_S 1.0

/* What all of its vCPUs draw in a second. */
static double full_rate(const struct credit_rule *rule)
{
	return rule->nr_vcpus - rule->baseline;
}

/*
 * What a VM overdraws between two looks is repaid, or one that is let go again and again would gain
 * by each time. What it gets beyond its baseline while it is spent was spare, and is free.
 */
struct credit credit_advance(struct credit credit, const struct credit_rule *rule, double used_s,
			     double elapsed_s)
{
	const double full_s = rule->credit_s * full_rate(rule);
	const double beyond_s = used_s - rule->baseline * elapsed_s;
	const double rate = elapsed_s ? fmax(beyond_s, 0) / elapsed_s : 0;
	double left_s;

	credit.drawn_s += credit.is_spent ? fmin(beyond_s, 0) : beyond_s;
	credit.drawn_s = fmin(fmax(credit.drawn_s, 0), full_s + 2 * STEP_S * full_rate(rule));
	left_s = full_s - credit.drawn_s;
	if (credit.is_spent)
		credit.is_spent = !full_s || left_s < fmin(STEP_S * full_rate(rule), full_s / 2);
	else
		credit.is_spent = left_s <= rate * STEP_S / 2;
	return credit;
}

double credit_balance_s(struct credit credit, const struct credit_rule *rule)
{
	return fmax(rule->credit_s - credit.drawn_s / full_rate(rule), 0);
}
