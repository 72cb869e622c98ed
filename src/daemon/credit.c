// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/credit.h"

#include <math.h>

/*
 * The daemon looks this often. A spent VM is let go once it has credit for one step, and a VM is
 * spent once it has less than it would draw in half of one.
 */
#define STEP_S 1.0

/*
 * What a VM overdraws between two looks is repaid, or one that is let go again and again would gain
 * by each time. What it gets beyond its baseline while it is spent was spare, and is free. A rule
 * without credit leaves the account alone, so that a spell under one does not refill it.
 */
struct credit credit_advance(struct credit credit, const struct credit_rule *rule, double used_s,
			     double elapsed_s)
{
	const double beyond_s =
		(used_s - rule->baseline * elapsed_s) / (rule->nr_vcpus - rule->baseline);
	const double rate = elapsed_s ? fmax(beyond_s, 0) / elapsed_s : 0;
	double left_s;

	if (!rule->credit_s)
		return (struct credit){ credit.drawn_s, .is_spent = true };
	credit.drawn_s += credit.is_spent ? fmin(beyond_s, 0) : beyond_s;
	credit.drawn_s = fmin(fmax(credit.drawn_s, 0), rule->credit_s + 2 * STEP_S);
	left_s = rule->credit_s - credit.drawn_s;
	if (credit.is_spent)
		credit.is_spent = left_s < fmin(STEP_S, rule->credit_s / 2);
	else
		credit.is_spent = left_s <= rate * STEP_S / 2;
	return credit;
}

double credit_balance_s(struct credit credit, const struct credit_rule *rule)
{
	return fmax(rule->credit_s - credit.drawn_s, 0);
}
