// SPDX-License-Identifier: GPL-2.0-only
#include "cli/arguments.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "base/when.h"
#include "config/config.h"
#include "daemon/state_dir.h"
#include "history/history.h"
#include "stats/names.h"

/* Run times grow in ticks of up to 10 ms, which would swamp anything shorter. */
#define MIN_INTERVAL_NS (100 * MSEC)
#define MAX_INTERVAL_NS (3600 * SECOND)
#define MAX_DURATION_NS (86400 * SECOND)

const struct option_text option_texts[NR_OPTIONS] = {
	[OPTION_BACKEND] = { "backend", "NAME", "auto (the default), scx or affinity" },
	[OPTION_CONFIG] = { "config", "FILE",
			    "the configuration (" CONFIG_DEFAULT_PATH ", if it exists)" },
	[OPTION_VM] = { "vm", "GLOB", "a name, VMID or UUID, title:GLOB or tag:GLOB; repeatable" },
	[OPTION_DISABLE] = { "disable", "MECHANISM,...", "switch mechanisms off" },
	[OPTION_LISTEN] = { "listen", "ADDR:PORT", "serve Prometheus metrics over HTTP" },
	[OPTION_DRY_RUN] = { "dry-run", NULL, "say what it would do, but change and load nothing" },
	[OPTION_ALLOW_CORE_SCHED] = { "allow-core-sched", NULL,
				      "run although a user could hang this kernel" },
	[OPTION_ALLOW_OTHER_VMS] = { "allow-other-vms", NULL,
				     "run although the host has VMs, and schedule them too" },
	[OPTION_DURATION] = { "duration", "TIME",
			      "of a trial (5min), selftest (2min) or dry run (3s)" },
	[OPTION_PROBE] = { "probe", "CMD", "a command that prints a figure of your own" },
	[OPTION_PROBE_HIGHER] = { "probe-higher", NULL, "a higher figure is better, not a lower" },
	[OPTION_CONTROL] = { "control", NULL, "use the default scheduler on both sides" },
	[OPTION_ONCE] = { "once", NULL, "print one screen as plain text" },
	[OPTION_COUNT] = { "count", "N", "print N screens, or N lines of JSON" },
	[OPTION_INTERVAL] = { "interval", "TIME", "how long to sample, such as 2s or 500ms" },
	[OPTION_AT] = { "at", "WHEN", "look back, to 03:00, '2h ago', a date or a span" },
	[OPTION_FROM] = { "from", "WHEN",
			  "the beginning (24h ago), or a span such as 02:00-04:00" },
	[OPTION_TO] = { "to", "WHEN", "the end (now)" },
	[OPTION_COMPARE] = { "compare", "WHEN", "show each VM before and after that moment" },
	[OPTION_FIT] = { "fit", "VCPUS[@PERCENT]...", "would such VMs fit as well?" },
	[OPTION_HISTORY] = { "history", "FILE", "the snapshots (" HISTORY_DEFAULT_PATH ")" },
	[OPTION_KEEP] = { "keep", "TIME", "how much to keep (7d)" },
	[OPTION_MAX_SIZE] = { "max-size", "MIB", "the file's limit, in MiB (512)" },
	[OPTION_OUTPUT] = { "output", "FILE",
			    "the archive to write (kvmsched-report-TIME.tar.gz)" },
	[OPTION_NAMES] = { "names", NULL, "keep the VMs' names, titles, tags and command lines" },
	[OPTION_SHOW] = { "show", NULL, "print what the host says of each CPU, and load nothing" },
	[OPTION_JSON] = { "json", NULL, "print one JSON object" },
	[OPTION_ROOT] = { "root", "DIR", "read the host's proc and sys below DIR" },
	[OPTION_STATE_DIR] = { "state-dir", "DIR",
			       "the daemon's directory (" STATE_DIR_DEFAULT ")" },
	[OPTION_HELP] = { "help", NULL, "show this help" },
	[OPTION_VERSION] = { "version", NULL, "show the version" },
};

static int set_backend(struct arguments *args, const char *name)
{
	args->backend = strcmp(name, "auto") == 0 ? NULL : name;
	if (!args->backend || strcmp(name, "scx") == 0 || strcmp(name, "affinity") == 0)
		return 0;
	log_error("unknown backend '%s'; choose auto, scx or affinity", name);
	return -EINVAL;
}

static int disable_mechanisms(struct arguments *args, const char *list)
{
	AUTO_FREE char *copy = strdup(list);
	char *rest = copy;

	if (!copy)
		return -ENOMEM;
	while (rest) {
		const char *name = strsep(&rest, ",");
		unsigned int mechanism = mechanism_from_name(name);

		if (!mechanism) {
			log_error("unknown mechanism '%s'; choose from %s", name,
				  mechanism_list(ALL_MECHANISMS).text);
			return -EINVAL;
		}
		args->disabled_mechanisms |= mechanism;
	}
	return 0;
}

static int set_state_dir(struct arguments *args, const char *path)
{
	struct sockaddr_un address;

	if (state_dir_socket_address(path, &address)) {
		log_error("--state-dir is too long for the path of a socket: %s", path);
		return -EINVAL;
	}
	args->state_dir = path;
	return 0;
}

static int set_listen(struct arguments *args, const char *text)
{
	if (address_parse(text, &args->listen) == 0)
		return 0;
	log_error("--listen takes an address and a port, such as " ADDRESS_EXAMPLES ", not '%s'",
		  text);
	return -EINVAL;
}

static int set_count(struct arguments *args, const char *text)
{
	if (text_match_number(text, "", "", &args->count) && args->count)
		return 0;
	log_error("--count takes a number from 1 up, not '%s'", text);
	return -EINVAL;
}

static int set_interval(struct arguments *args, const char *text)
{
	uint64_t ns;

	if (text_parse_duration(text, SECOND, &ns) || ns < MIN_INTERVAL_NS ||
	    ns > MAX_INTERVAL_NS) {
		log_error("--interval takes a time from 100ms to 60min, not '%s'", text);
		return -EINVAL;
	}
	args->interval_ms = ns / MSEC;
	return 0;
}

static int set_duration(struct arguments *args, const char *text)
{
	const unsigned int min_s = args->command->min_duration_s ?: 1;
	uint64_t ns;

	if (text_parse_duration(text, SECOND, &ns) || ns < min_s * SECOND || ns > MAX_DURATION_NS) {
		log_error("--duration takes a time from %us to 24h, such as 10min, not '%s'", min_s,
			  text);
		return -EINVAL;
	}
	args->duration_ms = ns / MSEC;
	return 0;
}

static int read_when(enum option_id id, const char *text, time_t now, struct when_span *ret)
{
	const int err = when_parse(text, now, ret);

	if (err == -ENOENT)
		log_error(
			"the zone in --%s '%s' is unknown or has several meanings; give an offset "
			"such as +0100",
			option_texts[id].name, text);
	else if (err == -ERANGE)
		log_error("the span in --%s '%s' does not end after it begins",
			  option_texts[id].name, text);
	else if (err)
		log_error("--%s takes a time such as " WHEN_EXAMPLES ", not '%s'",
			  option_texts[id].name, text);
	return err ? -EINVAL : 0;
}

/* What --to means depends on --from, so they are read together. */
int arguments_set_span(struct arguments *args)
{
	const time_t now = time(NULL);
	struct when_span from = { 0 }, to = { 0 };

	if ((args->from && read_when(OPTION_FROM, args->from, now, &from)) ||
	    (args->to && read_when(OPTION_TO, args->to, now, &to)))
		return -EINVAL;
	if (args->to && (from.from != from.to || to.from != to.to)) {
		log_error("a span such as 02:00-04:00 goes in --from, and then there is no --to");
		return -EINVAL;
	}
	args->has_from = args->from;
	args->has_to = args->to || from.from != from.to;
	args->span = (struct when_span){ from.from, args->to ? to.to : from.to };
	if (args->from && args->to && when_parse_ends(args->from, args->to, now, &args->span)) {
		log_error("--to, which is %s, is not after --from, which is %s",
			  when_format(to.to).text, when_format(from.from).text);
		return -EINVAL;
	}
	if (args->compares && ((args->has_from && args->change.from <= args->span.from) ||
			       (args->has_to && args->change.to >= args->span.to))) {
		log_error("--compare, which is %s, is not between --from and --to",
			  when_format(args->change.from).text);
		return -EINVAL;
	}
	return 0;
}

static int set_keep(struct arguments *args, const char *text)
{
	uint64_t ns;

	if (text_parse_duration(text, 0, &ns) || ns < 60 * SECOND || ns > 400 * MAX_DURATION_NS) {
		log_error("--keep takes a time from 1min to 400d, such as 30d, not '%s'", text);
		return -EINVAL;
	}
	args->keep_s = ns / SECOND;
	return 0;
}

static int set_max_size(struct arguments *args, const char *text)
{
	if (text_match_number(text, "", "", &args->max_mib) && args->max_mib)
		return 0;
	log_error("--max-size takes a number of MiB, such as 100, not '%s'", text);
	return -EINVAL;
}

static void set_flag(struct arguments *args, enum option_id id)
{
	args->dry_run |= id == OPTION_DRY_RUN;
	args->allow_core_sched |= id == OPTION_ALLOW_CORE_SCHED;
	args->names |= id == OPTION_NAMES;
	args->allow_other_vms |= id == OPTION_ALLOW_OTHER_VMS;
	args->show |= id == OPTION_SHOW;
	args->json |= id == OPTION_JSON;
	args->help |= id == OPTION_HELP;
	args->version |= id == OPTION_VERSION;
	args->control |= id == OPTION_CONTROL;
	args->probe_higher |= id == OPTION_PROBE_HIGHER;
}

int arguments_apply(struct arguments *args, enum option_id id, const char *value)
{
	if (option_texts[id].value && !*value) {
		log_error("--%s needs a value", option_texts[id].name);
		return -EINVAL;
	}

	switch (id) {
	case OPTION_BACKEND:
		return set_backend(args, value);
	case OPTION_VM:
		return selection_add(&args->vms, value, args->command->schedules);
	case OPTION_FIT:
		return ARRAY_APPEND(args->fits, args->nr_fits, value);
	case OPTION_DISABLE:
		return disable_mechanisms(args, value);
	case OPTION_STATE_DIR:
		return set_state_dir(args, value);
	case OPTION_LISTEN:
		return set_listen(args, value);
	case OPTION_ONCE:
	case OPTION_COUNT:
		return set_count(args, id == OPTION_ONCE ? "1" : value);
	case OPTION_INTERVAL:
		return set_interval(args, value);
	case OPTION_DURATION:
		return set_duration(args, value);
	case OPTION_AT:
		args->has_at = true;
		return read_when(id, value, time(NULL), &args->at);
	case OPTION_COMPARE:
		args->compares = true;
		return read_when(id, value, time(NULL), &args->change);
	case OPTION_FROM:
		args->from = value;
		return 0;
	case OPTION_TO:
		args->to = value;
		return 0;
	case OPTION_KEEP:
		return set_keep(args, value);
	case OPTION_MAX_SIZE:
		return set_max_size(args, value);
	case OPTION_HISTORY:
		args->history = value;
		return 0;
	case OPTION_OUTPUT:
		args->output = value;
		return 0;
	case OPTION_PROBE:
		args->probe = value;
		return 0;
	case OPTION_CONFIG:
		args->config_path = value;
		return 0;
	case OPTION_ROOT:
		args->root = value;
		return 0;
	default:
		set_flag(args, id);
		return 0;
	}
}

void arguments_free(struct arguments *args)
{
	free(args->vms.selectors);
	free(args->fits);
	*args = (struct arguments){ 0 };
}
