// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "config/marks.h"
#include "daemon/reread.h"
#include "fake_host.h"

#define reread_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
#define RESERVES(cpus) "[vm db]\nreserve = " #cpus "\n"

static struct reread reread;
static struct config_errors errors; /* of the last reading */
static int64_t now_ms;

static int setup(void **state)
{
	static char path[100];
	const int err = fake_host_setup(state);

	snprintf(path, sizeof(path), "%s/conf", fixture_root());
	fake_settings.config_path = path;
	fake_settings.lasting_dir = fixture_root();
	reread = (struct reread){ 0 };
	return err;
}

static int teardown(void **state)
{
	chore_end(&reread.chore);
	config_free(&fake_settings.config);
	return fixture_teardown(state);
}

static bool restart(void)
{
	config_free(&fake_settings.config);
	fake_settings.config_error[0] = '\0';
	if (!reread_first(&fake_settings))
		return false;
	if (!fake_settings.config_error[0])
		reread_keep(&fake_settings);
	return true;
}

static void start_with_cluster(const char *text)
{
	fixture_write(text, "conf");
	fixture_write(RESERVES(2), "cluster/a.conf");
	assert_true(restart());
}

/* Takes good readings, as the daemon's loop does. Returns how many there were of any kind. */
static int run_for(int seconds)
{
	struct reading reading;
	int nr_readings = 0;

	while (seconds--) {
		if (!reread_step(&reread, &fake_settings, now_ms += 1000, &reading))
			continue;
		nr_readings++;
		errors = reading.errors;
		if (errors.nr)
			continue;
		marks_log_ended(fake_settings.config.whole_text, reading.config.whole_text);
		config_free(&fake_settings.config);
		fake_settings.config = reading.config;
	}
	return nr_readings;
}

static int reserved(void)
{
	return (int)config_settings(&fake_settings.config,
				    &(struct vm_label){ .name = "db", .cgroup = "" })
		.reserve.number;
}

static void a_restart_with_a_bad_file_keeps_the_last_good_settings(void **state)
{
	unsigned int digest;

	start_with_cluster("version = 1\ninclude = cluster/a.conf\nshare_by = vm\n");
	digest = fake_settings.config.digest;
	fixture_remove("cluster");
	fixture_write("[vm db]\nreserve = lots\n", "conf");
	for (int i = 0; i < 2; i++) {
		assert_true(restart());
		assert_int_equal(reserved(), 2);
		assert_int_equal(fake_settings.config.digest, digest);
		assert_contains(fake_settings.config_error, "conf:2: 'lots'");
	}
	fixture_remove("last-good.conf");
	assert_false(restart());
}

static void a_restart_without_the_cluster_ends_no_guarantee(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fixture_remove("cluster");
	assert_true(restart());
	assert_int_equal(reserved(), 2);
	assert_contains(fake_settings.config_error, "cannot include");
}

static void a_file_that_was_missing_at_the_start_is_taken_when_it_comes(void **state)
{
	fixture_write("", "local/README");
	fixture_write("include = local/*.conf\ninclude = cluster/a.conf\n" RESERVES(1), "conf");
	assert_true(restart());
	assert_int_equal(reserved(), 1);
	fixture_write("share_by = vcpu\n", "cluster/a.conf");
	run_for(10);
	assert_int_equal(fake_settings.config.share_by, SHARE_BY_VCPU);
}

static void included_files_are_followed_but_the_file_itself_awaits_a_reload(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	run_for(10);
	fixture_write(RESERVES(5), "conf");
	fixture_write(RESERVES(3), "cluster/b.conf");
	run_for(10);
	assert_int_equal(reserved(), 3);
	reread_ask(&reread);
	run_for(1);
	assert_int_equal(reserved(), 5);
}

static void included_files_that_vanish_count_only_at_a_reload(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fixture_remove("cluster/a.conf");
	run_for(60);
	assert_int_equal(reserved(), 2);
	reread_ask(&reread);
	run_for(1);
	assert_int_equal(reserved(), 0);
}

static void a_refused_reload_says_whether_the_file_itself_is_in_force(void **state)
{
	struct reading reading;

	start_with_cluster("include = cluster/*.conf\n");
	fixture_write("nonsense\n", "cluster/a.conf");
	for (int is_edited = 0; is_edited < 2; is_edited++) {
		reread_ask(&reread);
		assert_true(reread_step(&reread, &fake_settings, now_ms, &reading));
		assert_int_equal(reading.errors.nr, 1);
		assert_int_equal(reading.is_file_new, is_edited);
		fixture_write("include = missing\n", "conf");
	}
}

static void a_fifo_is_refused_and_not_waited_for(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	assert_int_equal(mkfifo(fixture_path("cluster/b.conf"), 0600), 0);
	assert_true(run_for(10));
	assert_contains(errors.items[0].message, "b.conf: it is not a regular file");
}

static void a_file_that_hangs_is_reported_once_and_for_each_reload(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fake.chores_hang = true;
	assert_int_equal(run_for(60), 1);
	reread_ask(&reread);
	assert_int_equal(run_for(60), 1);
	assert_contains(errors.items[0].message, "has not answered");
}

static void a_reload_can_drop_an_include_that_hangs(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fake.chores_hang = true;
	run_for(60);
	fake.chores_hang = false;
	fixture_write(RESERVES(5), "conf");
	reread_ask(&reread);
	run_for(1);
	assert_int_equal(reserved(), 5);
}

/* The file itself may be on the cluster's file system, so only a chore may read it. */
static void a_start_does_not_wait_for_a_file_that_hangs(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fake.chores_hang = true;
	assert_true(restart());
	assert_int_equal(reserved(), 2);
	assert_null(fake_settings.config.text);
}

static void a_start_before_the_mount_ends_no_guarantee(void **state)
{
	start_with_cluster("include = cluster/*.conf\n");
	fixture_remove("cluster/a.conf");
	fixture_write("include = cluster/*.conf\nshare_by = vcpu\n", "conf");
	for (int i = 0; i < 2; i++) {
		assert_true(restart());
		run_for(10);
		assert_int_equal(reserved(), 2);
		assert_int_equal(fake_settings.config.share_by, SHARE_BY_VCPU);
		assert_contains(fake_settings.config_error, "conf:1: cluster/*.conf matches no");
		reread_keep(&fake_settings);
	}
	fixture_write(RESERVES(3), "cluster/a.conf");
	run_for(10);
	assert_int_equal(reserved(), 3);
}

static void the_last_good_settings_remember_what_a_pattern_gave(void **state)
{
	fixture_write("", "other.conf");
	start_with_cluster("include = cluster/*.conf\ninclude = other.conf\n");
	fixture_remove("cluster/a.conf");
	fixture_remove("other.conf");
	assert_true(restart());
	fixture_write("", "other.conf");
	run_for(10);
	assert_int_equal(errors.nr, 0);
	assert_int_equal(reserved(), 2);
}

static void other_files_are_followed_after_a_pattern_has_lost_its_last(void **state)
{
	unsigned int digest;

	fixture_write("", "local/a.conf");
	start_with_cluster("include = cluster/*.conf\ninclude = local/*.conf\n");
	digest = fake_settings.config.digest;
	fixture_remove("cluster/a.conf");
	run_for(20);
	assert_int_equal(fake_settings.config.digest, digest);
	fixture_write("share_by = vcpu\n", "local/a.conf");
	run_for(10);
	assert_int_equal(fake_settings.config.share_by, SHARE_BY_VCPU);
	assert_int_equal(reserved(), 2);
	reread_ask(&reread);
	run_for(1);
	assert_contains(fixture_take_log(), "the settings from cluster/*.conf have ended");
	reread_keep(&fake_settings);
	assert_true(restart());
	assert_int_equal(reserved(), 0);
	assert_string_equal(fake_settings.config_error, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		reread_test(a_restart_with_a_bad_file_keeps_the_last_good_settings),
		reread_test(a_restart_without_the_cluster_ends_no_guarantee),
		reread_test(a_file_that_was_missing_at_the_start_is_taken_when_it_comes),
		reread_test(included_files_are_followed_but_the_file_itself_awaits_a_reload),
		reread_test(included_files_that_vanish_count_only_at_a_reload),
		reread_test(a_refused_reload_says_whether_the_file_itself_is_in_force),
		reread_test(a_fifo_is_refused_and_not_waited_for),
		reread_test(a_file_that_hangs_is_reported_once_and_for_each_reload),
		reread_test(a_reload_can_drop_an_include_that_hangs),
		reread_test(a_start_does_not_wait_for_a_file_that_hangs),
		reread_test(a_start_before_the_mount_ends_no_guarantee),
		reread_test(the_last_good_settings_remember_what_a_pattern_gave),
		reread_test(other_files_are_followed_after_a_pattern_has_lost_its_last),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
