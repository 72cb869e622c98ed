// SPDX-License-Identifier: GPL-2.0-only
#include "cli/arguments.h"

#include <getopt.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "cli/commands.h"
#include "daemon/state_dir.h"
#include "stats/names.h"

enum option_id {
	OPTION_BACKEND,
	OPTION_VM,
	OPTION_DISABLE,
	OPTION_DRY_RUN,
	OPTION_ALLOW_CORE_SCHED,
	OPTION_JSON,
	OPTION_STATE_DIR,
	OPTION_HELP,
	OPTION_VERSION,
	NR_OPTIONS,
};

#define TAKES(option) (1U << OPTION_##option)
#define PROGRAM_OPTIONS (TAKES(HELP) | TAKES(VERSION))
#define REPORT_OPTIONS (TAKES(JSON) | TAKES(STATE_DIR) | TAKES(HELP))
#define RUN_OPTIONS                                                                               \
	(TAKES(BACKEND) | TAKES(VM) | TAKES(DISABLE) | TAKES(DRY_RUN) | TAKES(ALLOW_CORE_SCHED) | \
	 TAKES(STATE_DIR) | TAKES(HELP))

/* getopt_long() returns an option's id plus this, which is clear of the short options. */
#define FIRST_LONG_OPTION 256

static const struct {
	const char *name;
	const char *value;
	const char *help;
} options[NR_OPTIONS] = {
	[OPTION_BACKEND] = { "backend", "NAME", "auto (the default) or scx" },
	[OPTION_VM] = { "vm", "GLOB", "apply the mechanisms only to these VMs; repeatable" },
	[OPTION_DISABLE] = { "disable", "MECHANISM,...", "switch mechanisms off" },
	[OPTION_DRY_RUN] = { "dry-run", NULL, "check the host, but change and load nothing" },
	[OPTION_ALLOW_CORE_SCHED] = { "allow-core-sched", NULL,
				      "run despite SMT with CONFIG_SCHED_CORE" },
	[OPTION_JSON] = { "json", NULL, "print one JSON object" },
	[OPTION_STATE_DIR] = { "state-dir", "DIR",
			       "the daemon's directory (" STATE_DIR_DEFAULT ")" },
	[OPTION_HELP] = { "help", NULL, "show this help" },
	[OPTION_VERSION] = { "version", NULL, "show the version" },
};

static const struct command commands[] = {
	{ "run", "Schedule this host until SIGTERM or SIGINT", RUN_OPTIONS, command_run },
	{ "status", "Show what the kernel and the daemon say", REPORT_OPTIONS, command_status },
	{ "vms", "List the KVM virtual machines", REPORT_OPTIONS, command_vms },
};

static unsigned int options_of(const struct command *command)
{
	return command ? command->options : PROGRAM_OPTIONS;
}

static int check_backend(const char *name)
{
	if (strcmp(name, "auto") == 0 || strcmp(name, "scx") == 0)
		return 0;
	log_error("unknown backend '%s'; choose auto or scx", name);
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

static int apply_option(struct arguments *args, enum option_id id, const char *value)
{
	if (options[id].value && !*value) {
		log_error("--%s needs a value", options[id].name);
		return -EINVAL;
	}

	switch (id) {
	case OPTION_BACKEND:
		return check_backend(value);
	case OPTION_VM:
		return ARRAY_APPEND(args->vm_globs, args->nr_vm_globs, value);
	case OPTION_DISABLE:
		return disable_mechanisms(args, value);
	case OPTION_STATE_DIR:
		return set_state_dir(args, value);
	default:
		args->dry_run |= id == OPTION_DRY_RUN;
		args->allow_core_sched |= id == OPTION_ALLOW_CORE_SCHED;
		args->json |= id == OPTION_JSON;
		args->help |= id == OPTION_HELP;
		args->version |= id == OPTION_VERSION;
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
	int found, err = 0;

	for (int id = 0; id < NR_OPTIONS; id++)
		if (options_of(args->command) & 1U << id)
			*next++ = (struct option){
				.name = options[id].name,
				.has_arg = options[id].value ? required_argument : no_argument,
				.val = FIRST_LONG_OPTION + id,
			};

	optind = opterr = 0;
	while (!err && (found = getopt_long(argc, argv, "+h", accepted, NULL)) != -1) {
		if (found == 'h')
			args->help = true;
		else if (found < FIRST_LONG_OPTION)
			err = refuse_option(args->command, argv[optind - 1]);
		else
			err = apply_option(args, found - FIRST_LONG_OPTION, optarg);
	}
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
	AUTO(arguments_free) struct arguments args = { .state_dir = STATE_DIR_DEFAULT };
	int err;

	if (argc > 1 && argv[1][0] != '-') {
		args.command = find_command(argv[1]);
		if (!args.command)
			return refuse(NULL, "unknown command", argv[1]);
		argc--;
		argv++;
	}
	err = parse_options(argc, argv, &args);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err)
		return err;
	if (!args.command && !args.help && !args.version) {
		log_error("no command given; see 'kvmsched --help'");
		return -EINVAL;
	}
	*ret = TAKE(args);
	return 0;
}

void arguments_free(struct arguments *args)
{
	free(args->vm_globs);
	*args = (struct arguments){ 0 };
}

void arguments_print_help(const struct command *command, FILE *out)
{
	fprintf(out, "Usage: kvmsched %s [OPTION]...\n%s.\n", command ? command->name : "COMMAND",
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
		fprintf(out, "  %-25s%s\n", usage, options[id].help);
	}
	if (options_of(command) & TAKES(DISABLE))
		fprintf(out, "\nMechanisms: %s.\n", mechanism_list(command_run_mechanisms()).text);
}
