// SPDX-License-Identifier: GPL-2.0-only
#include "report/trial_words.h"

#include <stdio.h>
#include <string.h>

const char *const verdict_names[NR_VERDICTS] = {
	[VERDICT_NO_DIFFERENCE] = "no difference shown",
	[VERDICT_BETTER] = "better",
	[VERDICT_WORSE] = "worse",
};

const char *const outcome_names[NR_OUTCOMES] = {
	[OUTCOME_UNKNOWN] = "unknown",	 [OUTCOME_NOT_SHOWN] = "not shown",
	[OUTCOME_GAINED] = "gained",	 [OUTCOME_GAVE_BACK] = "gave back",
	[OUTCOME_GAVE_WAY] = "gave way", [OUTCOME_LOST] = "lost",
};

const char *const trial_figure_keys[NR_TRIAL_FIGURES] = {
	[TRIAL_WAIT] = "wait",
	[TRIAL_TAIL] = "tail_wait_ms",
	[TRIAL_STACKED] = "stacked",
	[TRIAL_SPINS] = "spins_per_s",
	[TRIAL_CPUS] = "cpu_share",
	[TRIAL_TOGETHER] = "together",
	[TRIAL_WAKEUPS] = "sibling_wakeups_per_s",
	[TRIAL_SERVED] = "served",
	[TRIAL_WORK] = "work_cpus",
	[TRIAL_FAIR] = "fair_cpus",
};

const char *series_why_not(const struct series *series)
{
	if (series->nr_pairs >= 2)
		return NULL;
	return series->why_not ?: "it was measured in fewer than two pairs of periods";
}

struct next_step trial_next_step(const struct trial *trial)
{
	const char *options = trial->run_options ?: "";
	struct next_step next = {
		"systemctl start kvmsched",
		"to keep the gain; enable it too, once it has done well through a peak of load"
	};

	if (trial->has_failed) {
		next = (struct next_step){
			"dmesg | grep sched_ext",
			"for the cause; keep the default scheduler until that is mended"
		};
	} else if (trial->backend &&
		   (trial->verdict == VERDICT_WORSE || trial->ground == GROUND_GRAVE_LOSS)) {
		strcpy(next.command, "kvmsched doctor");
		next.why = "and keep the default scheduler, unless the gains are worth the losses";
	} else if (trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT ||
		   trial->verdict == VERDICT_NO_DIFFERENCE || !trial->backend) {
		snprintf(next.command, sizeof(next.command), "kvmsched trial --duration %umin%s%s",
			 trial->longer_min, options, trial->probe_options ?: "");
		next.why = trial->backend ? "while the host is at its busiest; or leave it as it is"
					  : "to compare with kvmsched";
		if (trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT)
			next.why = "since a verdict takes five pairs of periods";
	} else if (*options || !trial->has_systemd) {
		snprintf(next.command, sizeof(next.command), "kvmsched run%s", options);
		next.why = trial->has_systemd ? "to keep the gain; the service takes options from "
						"/etc/default/kvmsched"
					      : "to keep the gain";
	}
	return next;
}
