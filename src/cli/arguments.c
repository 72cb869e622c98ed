// SPDX-License-Identifier: GPL-2.0-only
#include "cli/arguments.h"

#include <fnmatch.h>
#include <getopt.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "base/when.h"
#include "cli/commands.h"
#include "config/config.h"
#include "daemon/state_dir.h"
#include "history/history.h"
#include "stats/names.h"

enum option_id {
	OPTION_BACKEND,
	OPTION_CONFIG,
	OPTION_VM,
	OPTION_DISABLE,
	OPTION_LISTEN,
	OPTION_DRY_RUN,
	OPTION_ALLOW_CORE_SCHED,
	OPTION_ALLOW_OTHER_VMS,
	OPTION_DURATION,
	OPTION_PROBE,
	OPTION_PROBE_HIGHER,
	OPTION_CONTROL,
	OPTION_ONCE,
	OPTION_COUNT,
	OPTION_INTERVAL,
	OPTION_AT,
	OPTION_FROM,
	OPTION_TO,
	OPTION_COMPARE,
	OPTION_FIT,
	OPTION_HISTORY,
	OPTION_KEEP,
	OPTION_MAX_SIZE,
	OPTION_OUTPUT,
	OPTION_NAMES,
	OPTION_SHOW,
	OPTION_JSON,
	OPTION_ROOT,
	OPTION_STATE_DIR,
	OPTION_HELP,
	OPTION_VERSION,
	NR_OPTIONS,
};

_Static_assert(NR_OPTIONS <= 32, "a command has a bit for each option");

#define TAKES(option) (1U << OPTION_##option)
#define PROGRAM_OPTIONS (TAKES(HELP) | TAKES(VERSION))
#define HOST_OPTIONS (TAKES(ROOT) | TAKES(STATE_DIR) | TAKES(HELP))
#define REPORT_OPTIONS (HOST_OPTIONS | TAKES(JSON))
#define SAMPLE_OPTIONS (REPORT_OPTIONS | TAKES(INTERVAL) | TAKES(AT) | TAKES(HISTORY))
#define DOCTOR_OPTIONS (SAMPLE_OPTIONS | TAKES(VM) | TAKES(CONFIG))
#define CAPACITY_OPTIONS (SAMPLE_OPTIONS | TAKES(FIT))
#define TOP_OPTIONS (SAMPLE_OPTIONS | TAKES(ONCE) | TAKES(COUNT))
#define HISTORY_OPTIONS                                                                        \
	(TAKES(VM) | TAKES(FROM) | TAKES(TO) | TAKES(COMPARE) | TAKES(HISTORY) | TAKES(JSON) | \
	 TAKES(HELP))
#define RECORD_OPTIONS \
	(HOST_OPTIONS | TAKES(INTERVAL) | TAKES(HISTORY) | TAKES(KEEP) | TAKES(MAX_SIZE))
#define BUG_REPORT_OPTIONS \
	(HOST_OPTIONS | TAKES(OUTPUT) | TAKES(NAMES) | TAKES(CONFIG) | TAKES(HISTORY))
#define RUN_OPTIONS                                                                      \
	(TAKES(BACKEND) | TAKES(CONFIG) | TAKES(VM) | TAKES(DISABLE) | TAKES(LISTEN) |   \
	 TAKES(DRY_RUN) | TAKES(DURATION) | TAKES(ALLOW_CORE_SCHED) | TAKES(STATE_DIR) | \
	 TAKES(HELP))
#define TRIAL_OPTIONS                                                                             \
	((RUN_OPTIONS & ~(TAKES(LISTEN) | TAKES(DRY_RUN))) | TAKES(PROBE) | TAKES(PROBE_HIGHER) | \
	 TAKES(CONTROL) | TAKES(JSON))
#define SELFTEST_OPTIONS                                                                       \
	(TAKES(DISABLE) | TAKES(ALLOW_CORE_SCHED) | TAKES(ALLOW_OTHER_VMS) | TAKES(DURATION) | \
	 TAKES(JSON) | TAKES(HELP))

#define GUEST_OPTIONS                                                                           \
	(TAKES(SHOW) | TAKES(JSON) | TAKES(CONFIG) | TAKES(DISABLE) | TAKES(ALLOW_CORE_SCHED) | \
	 TAKES(STATE_DIR) | TAKES(HELP))

/* Run times grow in ticks of up to 10 ms, which would swamp anything shorter. */
#define MIN_INTERVAL_NS (100 * MSEC)
#define MAX_INTERVAL_NS (3600 * SECOND)
/* A second for each of a trial's twelve periods, and for each of a selftest's six parts. */
#define MIN_TRIAL_S 12
#define MIN_SELFTEST_S 6
#define MAX_DURATION_NS (86400 * SECOND)

/* getopt_long() returns an option's id plus this, which is clear of the short options. */
#define FIRST_LONG_OPTION 256

static const struct {
	const char *name;
	const char *value;
	const char *help;
} options[NR_OPTIONS] = {
	[OPTION_BACKEND] = { "backend", "NAME", "auto (the default), scx or affinity" },
	[OPTION_CONFIG] = { "config", "FILE",
			    "the configuration (" CONFIG_DEFAULT_PATH ", if it exists)" },
	[OPTION_VM] = { "vm", "GLOB", "only for the VMs whose names match; repeatable" },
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
	[OPTION_NAMES] = { "names", NULL, "keep the names, command lines and addresses of VMs" },
	[OPTION_SHOW] = { "show", NULL, "print what the host says of each CPU, and load nothing" },
	[OPTION_JSON] = { "json", NULL, "print one JSON object" },
	[OPTION_ROOT] = { "root", "DIR", "read the host's proc and sys below DIR" },
	[OPTION_STATE_DIR] = { "state-dir", "DIR",
			       "the daemon's directory (" STATE_DIR_DEFAULT ")" },
	[OPTION_HELP] = { "help", NULL, "show this help" },
	[OPTION_VERSION] = { "version", NULL, "show the version" },
};

static const struct command commands[] = {
	{ "run", "Schedule this host until SIGTERM or SIGINT", RUN_OPTIONS, command_run, NULL },
	{ "reload", "Have the daemon read its configuration again", TAKES(STATE_DIR) | TAKES(HELP),
	  command_reload, NULL },
	{ "restore", "Undo what a killed daemon has left", TAKES(STATE_DIR) | TAKES(HELP),
	  command_restore, NULL },
	{ "status", "Show what the kernel and the daemon say", REPORT_OPTIONS, command_status,
	  NULL },
	{ "vms", "List the virtual machines", REPORT_OPTIONS, command_vms, NULL },
	{ "top", "Show how each VM runs and waits", TOP_OPTIONS, command_top, NULL },
	{ "doctor", "Find out why VMs wait, and what to change", DOCTOR_OPTIONS, command_doctor,
	  NULL },
	{ "capacity", "Show how full this host is, and which VMs to move", CAPACITY_OPTIONS,
	  command_capacity, NULL },
	{ "record", "Keep snapshots for history and for --at", RECORD_OPTIONS, command_record,
	  NULL },
	{ "history", "Show when VMs waited or were held, and for whom", HISTORY_OPTIONS,
	  command_history, NULL },
	{ "trial", "Compare kvmsched with the default on this host's VMs", TRIAL_OPTIONS,
	  command_trial, NULL },
	{ "selftest", "Check kvmsched on this host, with small VMs of its own", SELFTEST_OPTIONS,
	  command_selftest, NULL },
	{ "metrics", "Print or serve metrics for Prometheus", HOST_OPTIONS | TAKES(LISTEN),
	  command_metrics, NULL },
	{ "check-config", "Check a configuration file", TAKES(JSON) | TAKES(HELP),
	  command_check_config, "FILE" },
	{ "report", "Write one archive for a bug report", BUG_REPORT_OPTIONS, command_report,
	  NULL },
	{ "hint", "Create a VM's hint file, and say how to add it", TAKES(STATE_DIR) | TAKES(HELP),
	  command_hint, "NAME" },
	{ "guest", "Schedule this guest by its host's hints", GUEST_OPTIONS, command_guest, NULL },
};

static unsigned int options_of(const struct command *command)
{
	return command ? command->options : PROGRAM_OPTIONS;
}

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

static unsigned int min_duration_s(const struct command *command)
{
	if (command && command->run == command_trial)
		return MIN_TRIAL_S;
	return command && command->run == command_selftest ? MIN_SELFTEST_S : 1;
}

static int set_duration(struct arguments *args, const char *text)
{
	const unsigned int min_s = min_duration_s(args->command);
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
			options[id].name, text);
	else if (err == -ERANGE)
		log_error("the span in --%s '%s' does not end after it begins", options[id].name,
			  text);
	else if (err)
		log_error("--%s takes a time such as " WHEN_EXAMPLES ", not '%s'", options[id].name,
			  text);
	return err ? -EINVAL : 0;
}

/* What --to means depends on --from, so they are read together. */
static int set_span(struct arguments *args)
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

static int apply_option(struct arguments *args, enum option_id id, const char *value)
{
	if (options[id].value && !*value) {
		log_error("--%s needs a value", options[id].name);
		return -EINVAL;
	}

	switch (id) {
	case OPTION_BACKEND:
		return set_backend(args, value);
	case OPTION_VM:
		return ARRAY_APPEND(args->vm_globs, args->nr_vm_globs, value);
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

static int refuse(const struct command *command, const char *problem, const char *word)
{
	log_error("%s '%s'; see 'kvmsched %s%s--help'", problem, word, command ? command->name : "",
		  command ? " " : "");
	return -EINVAL;
}

/* Explains a complaint of getopt_long(), whose own messages would not escape the word. */
static int refuse_option(const struct command *command, const char *word)
{
	const char short_option[] = { '-', (char)optopt, '\0' };
	int id = optopt - FIRST_LONG_OPTION;

	if (id < 0)
		return refuse(command, "unknown option", optopt ? short_option : word);
	log_error("--%s %s value", options[id].name, options[id].value ? "needs a" : "takes no");
	return -EINVAL;
}

static int parse_options(int argc, char **argv, struct arguments *args)
{
	struct option accepted[NR_OPTIONS + 1] = { 0 }, *next = accepted;
	const bool takes_operand = args->command && args->command->operand;
	int found, err = 0;

	for (int id = 0; id < NR_OPTIONS; id++)
		if (options_of(args->command) & 1U << id)
			*next++ = (struct option){
				.name = options[id].name,
				.has_arg = options[id].value ? required_argument : no_argument,
				.val = FIRST_LONG_OPTION + id,
			};

	optind = opterr = 0;
	while (!err && (found = getopt_long(argc, argv, takes_operand ? "h" : "+h", accepted,
					    NULL)) != -1) {
		if (found == 'h')
			args->help = true;
		else if (found < FIRST_LONG_OPTION)
			err = refuse_option(args->command, argv[optind - 1]);
		else
			err = apply_option(args, found - FIRST_LONG_OPTION, optarg);
		/* --fit alone takes a list, which ends at the next option. */
		while (!err && found == FIRST_LONG_OPTION + OPTION_FIT && optind < argc &&
		       argv[optind][0] != '-')
			err = apply_option(args, OPTION_FIT, argv[optind++]);
	}
	if (!err && takes_operand && optind < argc)
		args->operand = argv[optind++];
	else if (!err && takes_operand && !args->help)
		err = refuse(args->command, "missing argument", args->command->operand);
	if (!err && optind < argc)
		err = refuse(args->command, "unexpected argument", argv[optind]);
	return err;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(name, commands[i].name) == 0)
			return &commands[i];
	return NULL;
}

int arguments_parse(int argc, char **argv, struct arguments *ret)
{
	AUTO(arguments_free)
	struct arguments args = { .root = "/", .state_dir = STATE_DIR_DEFAULT };
	int err;

	if (argc > 1 && argv[1][0] != '-') {
		args.command = find_command(argv[1]);
		if (!args.command)
			return refuse(NULL, "unknown command", argv[1]);
		argc--;
		argv++;
	}
	err = parse_options(argc, argv, &args) ?: set_span(&args);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err)
		return err;
	if (!args.command && !args.help && !args.version) {
		log_error("no command given; see 'kvmsched --help'");
		return -EINVAL;
	}
	if (args.history && !args.has_at && !args.help && options_of(args.command) & TAKES(AT) &&
	    args.command->run != command_capacity) {
		log_error("--history goes with --at");
		return -EINVAL;
	}
	*ret = TAKE(args);
	return 0;
}

void arguments_free(struct arguments *args)
{
	free(args->vm_globs);
	free(args->fits);
	*args = (struct arguments){ 0 };
}

bool arguments_select_vm(const struct arguments *args, const struct vm_identity *identity)
{
	array_for_each(glob, args->vm_globs, args->nr_vm_globs)
		if (fnmatch(*glob, identity->name, 0) == 0)
			return true;
	return !args->nr_vm_globs;
}

void arguments_print_help(const struct command *command, FILE *out)
{
	const char *operand = command ? command->operand : NULL;

	fprintf(out, "Usage: kvmsched %s [OPTION]...%s%s\n%s.\n",
		command ? command->name : "COMMAND", operand ? " " : "", operand ?: "",
		command ? command->summary : "A vCPU-aware CPU scheduler for KVM hosts");

	if (!command) {
		fputs("\nCommands, each with a --help of its own:\n", out);
		for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
			fprintf(out, "  %-25s%s\n", commands[i].name, commands[i].summary);
	}

	fputs("\nOptions:\n", out);
	for (int id = 0; id < NR_OPTIONS; id++) {
		char usage[32];

		if (!(options_of(command) & 1U << id))
			continue;
		snprintf(usage, sizeof(usage), "--%s %s", options[id].name,
			 options[id].value ?: "");
		fprintf(out, "  %-24s %s\n", usage, options[id].help);
	}
	if (options_of(command) & TAKES(DISABLE))
		fprintf(out, "\nMechanisms: %s.\n",
			mechanism_list(command_mechanisms(command->run == command_guest)).text);
}
