// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>

#include "base/cpus.h"
#include "daemon/reservations.h"
#include "fixture_vm.h"
#include "host/origin.h"
#include "sched/terms.h"

#define ASKS(order, mask, nr_cpus) { cpus_parse(mask), order, .asked = (nr_cpus) * RESERVE_CPU }
#define assert_gets(reservation, nr_cpus) \
	assert_float_equal((double)(reservation).granted / RESERVE_CPU, nr_cpus, 0.01)

static void fit(struct reservation *a, struct reservation *b, struct reservation *c)
{
	const cpu_set_t online = cpus_parse("0-9");

	reservations_fit((struct reservation *[]){ a, b, c }, 3, &online);
}

static void the_oldest_are_served_first_and_the_host_keeps_a_part(void **state)
{
	struct reservation a = ASKS(3, "0-9", 9), b = ASKS(1, "", 6), c = ASKS(2, "0-63", 4);

	fit(&a, &b, &c);
	assert_gets(a, 0);
	assert_gets(b, 6);
	assert_gets(c, 3);
}

static void a_grant_stands_when_an_older_vm_asks_for_more(void **state)
{
	struct reservation a = ASKS(1, "", 1), b = ASKS(2, "", 6), c = ASKS(3, "", 1);

	fit(&a, &b, &c);
	a.asked = 5 * RESERVE_CPU;
	fit(&a, &b, &c);
	assert_gets(a, 2);
	assert_gets(b, 6);
	assert_gets(c, 1);
	b.asked = 4 * RESERVE_CPU;
	fit(&a, &b, &c);
	assert_gets(a, 4);
	assert_gets(b, 4);
}

static void a_crowded_cpuset_costs_others_nothing(void **state)
{
	struct reservation a = ASKS(1, "0-1", 2), b = ASKS(2, "0-9", 4), c = ASKS(3, "0-1", 1);

	fit(&a, &b, &c);
	assert_gets(a, 1.8);
	assert_gets(b, 4);
	assert_gets(c, 0);
}

static void overlapping_pins_and_idle_threads_count(void **state)
{
	struct reservation a = ASKS(1, "0-1", 1.8), b = ASKS(2, "1-2", 1.8), c = ASKS(3, "4-9", 4);

	c.takes_cores = true;
	fit(&a, &b, &c);
	assert_gets(a, 1.8);
	assert_gets(b, 0.9);
	assert_gets(c, 2.7);
}

static bool is_privileged(int uid, const char *login, const char *cgroup)
{
	struct vm_origin origin;

	THREAD(7, .tid = 7, .uid = uid, .cgroup = cgroup);
	fixture_write(login, "proc/7/loginuid");
	fixture_write("", "sys/fs/cgroup%s/cgroup.procs", cgroup);
	assert_int_equal(origin_read(fixture_root(), 7, &origin), 0);
	return origin.is_privileged;
}

static void only_root_or_a_manager_can_claim_one(void **state)
{
	assert_true(is_privileged(0, "1000", "/user.slice/a.scope"));
	assert_true(is_privileged(64055, "4294967295", "/machine.slice/a.scope"));
	assert_false(is_privileged(1000, "4294967295", "/user.slice/machine.slice/a.scope"));
	assert_false(is_privileged(1000, "1000", "/system.slice/cron.service"));
	assert_false(is_privileged(999, "4294967295", "/system.slice/builder.service"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(the_oldest_are_served_first_and_the_host_keeps_a_part),
		fixture_test(a_grant_stands_when_an_older_vm_asks_for_more),
		fixture_test(a_crowded_cpuset_costs_others_nothing),
		fixture_test(overlapping_pins_and_idle_threads_count),
		fixture_test(only_root_or_a_manager_can_claim_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
