// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/lasting.h"
#include "daemon/reread.h"
#include "daemon/state_dir.h"
#include "fake_host.h"

static void the_default_outlasts_a_boot_and_the_unit_may_name_another(void **state)
{
	struct daemon_settings settings = { .state_dir = STATE_DIR_DEFAULT };

	setenv("STATE_DIRECTORY", "/srv/kvmsched", 1);
	lasting_choose(&settings);
	assert_string_equal(settings.lasting_dir, "/srv/kvmsched");
	unsetenv("STATE_DIRECTORY");
	lasting_choose(&settings);
	assert_string_equal(settings.lasting_dir, "/var/lib/kvmsched");
}

static bool starts_with(const char *name, const char *text)
{
	AUTO_FREE char *path = strdup(fixture_path("%s", name));
	struct daemon_settings settings = fake_settings;

	fixture_write(text, "%s", name);
	settings.config_path = path;
	lasting_choose(&settings);
	if (!reread_first(&settings))
		return false;
	lasting_prepare(&settings);
	reread_keep(&settings);
	config_free(&settings.config);
	return true;
}

static void a_mistake_ends_a_start_by_hand_but_not_the_units(void **state)
{
	unsetenv("STATE_DIRECTORY");
	assert_true(starts_with("one", "[vm db]\nreserve = 1\n"));
	assert_false(starts_with("one", "nonsense\n"));

	setenv("STATE_DIRECTORY", fake_settings.state_dir, 1);
	assert_false(starts_with("one", "nonsense\n"));
	assert_true(starts_with("one", "[vm db]\nreserve = 1\n"));
	assert_true(starts_with("one", "nonsense\n"));
}

static void a_directory_that_cannot_be_made_is_done_without(void **state)
{
	fake_settings.lasting_dir = fixture_path("missing/lib");
	lasting_prepare(&fake_settings);
	assert_string_equal(fake_settings.lasting_dir, fake_settings.state_dir);
	assert_contains(fixture_take_log(), "will not outlast a boot");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_host_test(the_default_outlasts_a_boot_and_the_unit_may_name_another),
		fake_host_test(a_mistake_ends_a_start_by_hand_but_not_the_units),
		fake_host_test(a_directory_that_cannot_be_made_is_done_without),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
