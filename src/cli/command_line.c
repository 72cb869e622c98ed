// SPDX-License-Identifier: GPL-2.0-only
#include "cli/command_line.h"

#include <getopt.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "cli/commands.h"
#include "daemon/state_dir.h"
#include "stats/names.h"

_Static_assert(NR_OPTIONS <= 32, "a command has a bit for each option");

#define TAKES(option) (1U << OPTION_##option)
#define PROGRAM_OPTIONS (TAKES(HELP) | TAKES(VERSION))
#define HOST_OPTIONS (TAKES(ROOT) | TAKES(STATE_DIR) | TAKES(HELP))
#define REPORT_OPTIONS (HOST_OPTIONS | TAKES(JSON))
#define SAMPLE_OPTIONS (REPORT_OPTIONS | TAKES(INTERVAL) | TAKES(AT) | TAKES(HISTORY))
#define DOCTOR_OPTIONS (SAMPLE_OPTIONS | TAKES(VM) | TAKES(CONFIG))
#define CAPACITY_OPTIONS (SAMPLE_OPTIONS | TAKES(FIT))
#define TOP_OPTIONS (SAMPLE_OPTIONS | TAKES(VM) | TAKES(ONCE) | TAKES(COUNT))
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

/* A second for each of a trial's twelve periods, and for each of a selftest's six parts. */
#define MIN_TRIAL_S 12
#define MIN_SELFTEST_S 6

/* getopt_long() returns an option's id plus this, which is clear of the short options. */
#define FIRST_LONG_OPTION 256

static const struct command commands[] = {
	{ "run", "Schedule this host until SIGTERM or SIGINT", RUN_OPTIONS, .run = command_run,
	  .schedules = true },
	{ "reload", "Have the daemon read its configuration again", TAKES(STATE_DIR) | TAKES(HELP),
	  .run = command_reload },
	{ "restore", "Undo what a killed daemon has left", TAKES(STATE_DIR) | TAKES(HELP),
	  .run = command_restore },
	{ "status", "Show what the kernel and the daemon say", REPORT_OPTIONS,
	  .run = command_status },
	{ "vms", "List the virtual machines", REPORT_OPTIONS | TAKES(VM), .run = command_vms },
	{ "top", "Show how each VM runs and waits", TOP_OPTIONS, .run = command_top },
	{ "doctor", "Find out why VMs wait, and what to change", DOCTOR_OPTIONS,
	  .run = command_doctor },
	{ "capacity", "Show how full this host is, and which VMs to move", CAPACITY_OPTIONS,
	  .run = command_capacity },
	{ "record", "Keep snapshots for history and for --at", RECORD_OPTIONS,
	  .run = command_record },
	{ "history", "Show when VMs waited or were held, and for whom", HISTORY_OPTIONS,
	  .run = command_history },
	{ "trial", "Compare kvmsched with the default on this host's VMs", TRIAL_OPTIONS,
	  .run = command_trial, .schedules = true, .min_duration_s = MIN_TRIAL_S },
	{ "selftest", "Check kvmsched on this host, with small VMs of its own", SELFTEST_OPTIONS,
	  .run = command_selftest, .min_duration_s = MIN_SELFTEST_S },
	{ "metrics", "Print or serve metrics for Prometheus", HOST_OPTIONS | TAKES(LISTEN),
	  .run = command_metrics },
	{ "check-config", "Check a configuration file", TAKES(JSON) | TAKES(HELP),
	  .run = command_check_config, .operand = "[FILE]" },
	{ "report", "Write one archive for a bug report", BUG_REPORT_OPTIONS,
	  .run = command_report },
	{ "hint", "Create a VM's hint file, and say how to add it", TAKES(STATE_DIR) | TAKES(HELP),
	  .run = command_hint, .operand = "NAME" },
	{ "guest", "Schedule this guest by its host's hints", GUEST_OPTIONS, .run = command_guest },
};

static unsigned int options_of(const struct command *command)
{
	return command ? command->options : PROGRAM_OPTIONS;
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
	log_error("--%s %s value", option_texts[id].name,
		  option_texts[id].value ? "needs a" : "takes no");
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
				.name = option_texts[id].name,
				.has_arg = option_texts[id].value ? required_argument : no_argument,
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
			err = arguments_apply(args, found - FIRST_LONG_OPTION, optarg);
		/* --fit alone takes a list, which ends at the next option. */
		while (!err && found == FIRST_LONG_OPTION + OPTION_FIT && optind < argc &&
		       argv[optind][0] != '-')
			err = arguments_apply(args, OPTION_FIT, argv[optind++]);
	}
	if (!err && takes_operand && optind < argc)
		args->operand = argv[optind++];
	else if (!err && takes_operand && args->command->operand[0] != '[' && !args->help)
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

int command_line_parse(int argc, char **argv, struct arguments *ret)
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
	err = parse_options(argc, argv, &args) ?: arguments_set_span(&args);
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

void command_line_print_help(const struct command *command, FILE *out)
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
		snprintf(usage, sizeof(usage), "--%s %s", option_texts[id].name,
			 option_texts[id].value ?: "");
		fprintf(out, "  %-24s %s\n", usage, option_texts[id].help);
	}
	if (options_of(command) & TAKES(DISABLE))
		fprintf(out, "\nMechanisms: %s.\n",
			mechanism_list(command_mechanisms(command->run == command_guest)).text);
}
