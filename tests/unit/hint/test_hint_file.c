// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "fixture.h"
#include "hint/file.h"
#include "report/hint.h"

static int open_hints(void)
{
	fixture_write("", "state/hints/web");
	assert_int_equal(chmod(fixture_path("state/hints"), 0755), 0);
	return hint_dir_open(fixture_path("state"));
}

static struct hint_file find_own(int dir_fd)
{
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "/proc");
	struct hint_file file;

	assert_int_equal(hint_file_find(dir_fd, proc_fd, getpid(), &file), 0);
	return file;
}

static void a_file_counts_by_what_it_is_and_not_by_its_name(void **state)
{
	AUTO_CLOSE int dir_fd = open_hints(), namesake = -1, mere_path = -1, real = -1;

	fixture_write("", "elsewhere/hints/web");
	namesake = open(fixture_path("elsewhere/hints/web"), O_RDWR);
	mere_path = openat(dir_fd, "web", O_PATH);
	assert_true(namesake >= 0 && mere_path >= 0);
	assert_int_equal(find_own(dir_fd).inode, 0);

	real = openat(dir_fd, "web", O_RDWR);
	assert_true(real >= 0);
	assert_string_equal(find_own(dir_fd).name, "web");

	fixture_remove("state/hints/web");
	assert_int_equal(find_own(dir_fd).inode, 0);
}

static void a_directory_that_others_can_fill_is_refused(void **state)
{
	AUTO_CLOSE int dir_fd = open_hints();

	assert_int_equal(fchmod(dir_fd, 0775), 0);
	assert_int_equal(hint_dir_open(fixture_path("state")), -EPERM);
}

static void the_instructions_say_how_the_file_comes_back_at_boot(void **state)
{
	char text[4096] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	report_hint_instructions("/run/kvmsched/hints/web-1", true, out);
	fclose(out);
	assert_contains(text, "  systemctl enable --now kvmsched-hint@web-1\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_file_counts_by_what_it_is_and_not_by_its_name),
		fixture_test(a_directory_that_others_can_fill_is_refused),
		fixture_test(the_instructions_say_how_the_file_comes_back_at_boot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
