// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/lapses.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"

const char *const lapse_names[NR_LAPSES] = {
	[LAPSE_NO_DAEMON] = "no-daemon",    [LAPSE_STEPPED_DOWN] = "stepped-down",
	[LAPSE_REFUSED] = "config-refused", [LAPSE_MISTAKES] = "config-invalid",
	[LAPSE_CHANGED] = "config-changed", [LAPSE_AFFINITY] = "affinity-backend",
};

static const char *const advice[NR_LAPSES] = {
	[LAPSE_NO_DAEMON] = "Start it with 'systemctl start kvmsched'. If it has failed, "
			    "'journalctl -u kvmsched' says why.",
	[LAPSE_STEPPED_DOWN] =
		"'kvmsched status' says why. The settings hold again once the scheduler is loaded.",
	[LAPSE_REFUSED] = "Mend the file, and run 'systemctl reload kvmsched'.",
	[LAPSE_MISTAKES] =
		"'kvmsched check-config' names them. Mend them, and reload or start kvmsched.",
	[LAPSE_CHANGED] = "Run 'systemctl reload kvmsched'.",
	[LAPSE_AFFINITY] = "Classes, reservations, limits, credit and whole cores need the scx "
			   "backend, and so a kernel with sched_ext.",
};

static PRINTF_LIKE(3) void add(struct lapses *lapses, enum lapse_id id, const char *format, ...)
{
	struct lapse *lapse = &lapses->items[lapses->nr++];
	va_list args;

	lapse->id = id;
	lapse->advice = advice[id];
	va_start(args, format);
	vsnprintf(lapse->evidence, sizeof(lapse->evidence), format, args);
	va_end(args);
}

void lapses_find(struct lapses *ret, const struct snapshot *snapshot,
		 const struct settings_file *file)
{
	const struct daemon_state *daemon = &snapshot->daemon;

	ret->nr = 0;
	/* A daemon that schedules the host may still not answer this user. */
	if (file->nr_sections && !snapshot_is_active(snapshot))
		add(ret, snapshot->has_daemon ? LAPSE_STEPPED_DOWN : LAPSE_NO_DAEMON,
		    "%s has scheduling settings, but %s", file->path,
		    snapshot->has_daemon
			    ? "the daemon leaves the host to the default scheduler for now"
			    : "no daemon answers");

	if (daemon->config_error[0])
		add(ret, LAPSE_REFUSED, "the daemon refused its configuration: %s",
		    daemon->config_error);
	else if (file->has_mistakes)
		add(ret, LAPSE_MISTAKES, "%s has mistakes, so no daemon would accept it",
		    file->path);
	else if (file->is_valid && file->is_the_daemons && file->digest != daemon->config_digest)
		add(ret, LAPSE_CHANGED, "%s differs from the settings that the daemon runs with",
		    file->path);

	if (file->nr_beyond_affinity && snapshot->sched.affinity.on)
		add(ret, LAPSE_AFFINITY,
		    "the affinity backend cannot keep the settings of %u section%s of %s",
		    file->nr_beyond_affinity, file->nr_beyond_affinity == 1 ? "" : "s", file->path);
}
