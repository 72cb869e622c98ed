// SPDX-License-Identifier: GPL-2.0-only
/* Narrowing masks and giving them back, whatever has happened in between. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "backend/affinity/holds.h"
#include "backend/backend.h"
#include "base/array.h"
#include "base/cpus.h"
#include "base/file.h"
#include "fake_kernel.h"

static struct holds holds;

static void start(const char *cpuset)
{
	fake_vm(100, 2, cpuset);
	holds = (struct holds){ .root_fd = file_open_dir(AT_FDCWD, "%s", fixture_root()) };
	assert_int_equal(holds_open(&holds, fixture_root(), fake_state_dir()), 0);
}

static void stage(int tid, const char *pin, const char *given, const char *seat)
{
	const struct hold hold = { .tid = tid,
				   .pid = 100,
				   .pin = cpus_parse(pin),
				   .given = cpus_parse(given),
				   .seat = cpus_parse(seat),
				   .cpuset = fake_kernel.threads[tid].cpuset };

	assert_int_equal(holds_stage(&holds, &hold), 0);
}

static void narrow_both(const char *pin)
{
	stage(101, pin, "0", "");
	stage(102, pin, "1", "");
	assert_int_equal(holds_commit(&holds), 0);
	assert_mask(101, "0");
	assert_mask(102, "1");
}

static int recover_after_kill(void)
{
	journal_free(&holds.journal);
	return backend_recover(fixture_root(), fake_state_dir());
}

static void assert_recovers(void)
{
	assert_int_equal(recover_after_kill(), 0);
	assert_false(backend_needs_recovery(fake_state_dir()));
}

static void assert_is_on_record(int tid, const cpu_set_t *cpus)
{
	AUTO(journal_free) struct journal journal = { 0 };
	AUTO_FREE char *text = NULL;
	const struct hold *hold;
	size_t size = 0;

	assert_int_equal(file_read(AT_FDCWD, fixture_path("state/journal"), &text, &size), 0);
	assert_int_equal(journal_parse(text, size, &journal), 0);
	hold = ARRAY_FIND_ID(journal.holds, journal.nr_holds, tid);
	assert_true(hold && (CPU_EQUAL(cpus, &hold->given) || CPU_EQUAL(cpus, &hold->seat)));
}

static void each_change_is_on_record_first(void **state)
{
	start("0-3");
	fake_kernel.before_change = assert_is_on_record;
	narrow_both("");
	stage(102, "", "1-3", "2");
	assert_int_equal(holds_commit(&holds), 0);
	assert_mask(102, "1-3");
	assert_int_equal(fake_kernel.threads[102].cpu, 2);

	/* Our seat of a moment ago is now an operator's choice. */
	fake_kernel.before_change = NULL;
	fake_pin(102, "2");
	assert_recovers();
	assert_mask(101, "0-3");
	assert_mask(102, "2");
}

static void a_thread_without_a_pin_is_left_with_none(void **state)
{
	start("0-1");
	narrow_both("");
	holds_close(&holds);
	assert_false(backend_needs_recovery(fake_state_dir()));
	fake_cpuset(100, "0-3");
	assert_mask(101, "0-3");
}

static void a_pin_comes_back(void **state)
{
	start("0-3");
	fake_pin(101, "0-2");
	fake_pin(102, "0-2");
	narrow_both("0-2");
	assert_recovers();
	assert_mask(101, "0-2");
	assert_mask(102, "0-2");
}

/* It hides our masks, which come back when it grows unless the kernel forgets them. */
static void a_cpuset_shrinks_meanwhile(void **state)
{
	start("0-3");
	for (int forgets = 0; forgets < 2; forgets++) {
		fake_kernel.forgets = forgets;
		narrow_both("");
		fake_cpuset(100, "1-2");
		assert_recovers();
		fake_cpuset(100, "0-3");
		assert_mask(101, "0-3");
		assert_mask(102, "0-3");
		assert_int_equal(holds_open(&holds, fixture_root(), fake_state_dir()), 0);
	}
}

static void a_change_between_the_plan_and_the_commit_wins(void **state)
{
	start("0-3");
	stage(101, "", "0", "");
	fake_pin(101, "3");
	assert_int_equal(holds_commit(&holds), 0);
	holds_close(&holds);
	assert_mask(101, "3");
}

static void pinning_the_whole_vm_to_one_of_our_masks_wins(void **state)
{
	start("0-3");
	narrow_both("");
	for (int tid = 100; tid <= 102; tid++)
		fake_pin(tid, "1");
	assert_recovers();
	assert_mask(101, "1");
	assert_mask(102, "1");
}

static void a_reused_id_is_not_touched(void **state)
{
	start("0-3");
	narrow_both("");
	VCPU(100, 0, .started = 77);
	assert_recovers();
	assert_mask(101, "0");
	assert_mask(102, "0-3");
}

static void another_boots_journal_is_dropped(void **state)
{
	start("0-3");
	narrow_both("");
	fixture_write("next-boot\n", "proc/sys/kernel/random/boot_id");
	assert_recovers();
	assert_mask(101, "0");
}

static void heirs_are_freed_but_not_those_of_a_pinned_thread(void **state)
{
	start("0-3");
	fake_pin(100, "1");
	narrow_both("");
	fake_spawn(101, 110);
	fake_spawn(100, 111);
	holds_free_heirs(&holds);
	assert_mask(110, "0-3");
	fake_spawn(101, 112);
	assert_recovers();
	assert_mask(112, "0-3");
	assert_mask(111, "1");
	assert_mask(102, "0-3");
}

static void a_torn_journal_restores_what_it_can_and_stays(void **state)
{
	AUTO_FREE char *text = NULL;

	start("0-3");
	narrow_both("");
	assert_int_equal(file_read(AT_FDCWD, fixture_path("state/journal"), &text, NULL), 0);
	fixture_write_bytes(text, strstr(text, " 102 ") - text, "state/journal");
	assert_int_equal(recover_after_kill(), -EBADMSG);
	assert_contains(fixture_take_log(), "state/journal is torn: line 3 is damaged");
	assert_true(backend_needs_recovery(fake_state_dir()));
	assert_mask(101, "0-3");
	assert_mask(102, "1");
}

static void nothing_changes_without_room_to_record_it(void **state)
{
	struct rlimit limit;
	int err;

	start("0-3");
	stage(101, "", "0", "");
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 60, limit.rlim_max });
	err = holds_commit(&holds);
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_int_equal(err, -EFBIG);
	assert_contains(fixture_take_log(), "cannot write");
	assert_mask(101, "0-3");
	assert_recovers();
}

static void the_journal_outlives_a_failure_to_restore(void **state)
{
	start("0-3");
	narrow_both("");
	fake_kernel.refusal = EPERM;
	holds_close(&holds);
	assert_contains(fixture_take_log(), "cannot give thread 101 its CPUs back");
	assert_int_equal(holds_open(&holds, fixture_root(), fake_state_dir()), -EPERM);
	fake_kernel.refusal = 0;
	assert_recovers();
	assert_mask(101, "0-3");
}

static void a_link_is_no_journal(void **state)
{
	fixture_link("lock", "state/journal");
	assert_int_equal(backend_recover(fixture_root(), fake_state_dir()), -EPERM);
	assert_contains(fixture_take_log(), "is not a plain file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_kernel_test(each_change_is_on_record_first),
		fake_kernel_test(a_thread_without_a_pin_is_left_with_none),
		fake_kernel_test(a_pin_comes_back),
		fake_kernel_test(a_cpuset_shrinks_meanwhile),
		fake_kernel_test(a_change_between_the_plan_and_the_commit_wins),
		fake_kernel_test(pinning_the_whole_vm_to_one_of_our_masks_wins),
		fake_kernel_test(a_reused_id_is_not_touched),
		fake_kernel_test(another_boots_journal_is_dropped),
		fake_kernel_test(heirs_are_freed_but_not_those_of_a_pinned_thread),
		fake_kernel_test(a_torn_journal_restores_what_it_can_and_stays),
		fake_kernel_test(nothing_changes_without_room_to_record_it),
		fake_kernel_test(the_journal_outlives_a_failure_to_restore),
		fake_kernel_test(a_link_is_no_journal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
