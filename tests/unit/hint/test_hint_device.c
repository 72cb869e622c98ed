// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "fixture.h"
#include "hint/device.h"
#include "hint/label.h"

static void add_device(const char *name, const char *uuid, const struct hint_page *page)
{
	char target[64];

	snprintf(target, sizeof(target), "../../../devices/%s/child", name);
	fixture_write("", "sys/devices/%s/child/size", name);
	fixture_write(uuid, "sys/devices/%s/uuid", name);
	fixture_link(target, "sys/bus/dax/devices/%s", name);
	fixture_write_bytes(page, sizeof(*page), "dev/%s", name);
}

static void another_device_is_never_taken(void **state)
{
	struct hint_device device;

	add_device("dax0.0", "11111111-2222-3333-4444-555555555555\n",
		   &(struct hint_page){ .magic = HINT_MAGIC, .version = HINT_VERSION });
	assert_int_equal(hint_device_open(fixture_root(), &device), -ENODEV);
	assert_contains(fixture_take_log(), "no hint device");
}

/* CPU 1 is offline, and CPU 2 was plugged in last but has a lower id than CPU 3. */
static void each_cpu_finds_its_slot_by_apic_id(void **state)
{
	static const struct hint_page page = {
		.slots = { [0] = 0 << HINT_ID_SHIFT | HINT_RUNNING,
			   [1] = 4000 << HINT_ID_SHIFT | HINT_WAITING,
			   [7] = 4000 << HINT_ID_SHIFT | HINT_READY, /* left by an earlier VM */
			   [1023] = 6 << HINT_ID_SHIFT | HINT_READY },
	};
	static const __u32 expected[] = { HINT_RUNNING, HINT_UNKNOWN, HINT_READY, HINT_WAITING,
					  HINT_UNKNOWN };
	AUTO(hint_device_close) struct hint_device device = { 0 };
	struct hint_key keys[MAX_CPUS];

	add_device("dax0.0", "\n", &(struct hint_page){ 0 });
	add_device("dax1.0", HINT_DEVICE_UUID "\n", &page);
	fixture_write("processor\t: 0\napicid\t\t: 0\ninitial apicid\t: 0\n\n"
		      "processor\t: 2\napicid\t\t: 9\ninitial apicid\t: 6\n\n"
		      "processor\t: 3\ninitial apicid\t: 4000\n\n"
		      "processor\t: 4\ninitial apicid\t: 8\n",
		      "proc/cpuinfo");
	assert_int_equal(hint_device_open(fixture_root(), &device), 0);
	assert_string_equal(device.name, "dax1.0");
	hint_device_find_keys(&device, keys);
	for (int cpu = 0; cpu < 5; cpu++)
		assert_int_equal(hint_state_in(page.slots[keys[cpu].slot], keys[cpu].id),
				 expected[cpu]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(another_device_is_never_taken),
		fixture_test(each_cpu_finds_its_slot_by_apic_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
