// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/command_line.h"
#include "fixture.h"
#include "sched/mechanism.h"

static int parse(const char *line, struct arguments *ret)
{
	static char words[512];
	char *argv[32] = { 0 };
	int argc = 0;

	snprintf(words, sizeof(words), "kvmsched %s", line);
	for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
		argv[argc++] = word;
	return command_line_parse(argc, argv, ret);
}

static void assert_refused(const char *line, const char *cause)
{
	struct arguments args;

	assert_int_equal(parse(line, &args), -EINVAL);
	assert_contains(fixture_take_log(), cause);
}

static void options_accumulate(void **state)
{
	AUTO(arguments_free) struct arguments args = { 0 };

	assert_int_equal(
		parse("run --vm a --disable io,ipi --vm=b* --disable=boost --dry-run", &args), 0);
	assert_string_equal(args.command->name, "run");
	assert_string_equal(args.state_dir, "/run/kvmsched");
	assert_int_equal(args.vms.nr, 2);
	assert_string_equal(args.vms.selectors[1].word, "b*");
	assert_int_equal(args.disabled_mechanisms, MECHANISM_BIT(MECHANISM_IO) |
							   MECHANISM_BIT(MECHANISM_IPI) |
							   MECHANISM_BIT(MECHANISM_BOOST));
	assert_true(args.dry_run);
	assert_false(args.allow_core_sched);
}

static void mistakes_are_named(void **state)
{
	char long_path[200] = "vms --state-dir ";

	assert_refused("", "no command");
	assert_refused("start", "unknown command 'start'");
	assert_refused("run --json", "unknown option '--json'; see 'kvmsched run --help'");
	assert_refused("run -xy", "unknown option '-x'");
	assert_refused("run --vm", "--vm needs a value");
	assert_refused("run --vm=", "--vm needs a value");
	assert_refused("run --vm a b", "unexpected argument 'b'");
	assert_refused("run --backend cfs", "unknown backend 'cfs'");
	assert_refused("run --disable io,scater",
		       "unknown mechanism 'scater'; choose from scatter");
	assert_refused("run --listen 9750", "127.0.0.1:9750");
	assert_refused("top --interval 1ms", "from 100ms");
	assert_refused("trial --duration 5", "from 12s to 24h");
	assert_refused("selftest --duration 5", "from 6s to 24h");
	assert_refused("trial --duration 25h", "from 12s to 24h");
	assert_refused("trial --dry-run", "unknown option");
	assert_refused("top --count 0", "from 1 up");
	assert_refused("hint", "missing argument 'NAME'");
	assert_refused("check-config a b", "unexpected argument 'b'");
	assert_refused("status --json=yes", "--json takes no value");
	memset(long_path + strlen(long_path), 'x', 120);
	assert_refused(long_path, "too long");
}

static void help_lists_a_commands_own_options(void **state)
{
	AUTO(arguments_free) struct arguments args = { 0 };
	const char *help;

	assert_int_equal(parse("status --help", &args), 0);
	assert_true(args.help);
	command_line_print_help(args.command, stderr);
	help = fixture_take_log();
	assert_contains(help, "--state-dir DIR");
	assert_null(strstr(help, "--dry-run"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(options_accumulate),
		fixture_test(mistakes_are_named),
		fixture_test(help_lists_a_commands_own_options),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
