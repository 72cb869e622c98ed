// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/results.h"

const char *const severity_names[NR_SEVERITIES] = {
	[SEVERITY_NOTICE] = "notice",
	[SEVERITY_WARNING] = "warning",
	[SEVERITY_CRITICAL] = "critical",
};

enum severity severity_of(double loss)
{
	if (loss >= CRITICAL_LOSS)
		return SEVERITY_CRITICAL;
	return loss >= WARNING_LOSS ? SEVERITY_WARNING : SEVERITY_NOTICE;
}
