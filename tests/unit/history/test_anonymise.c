// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>
#include <zlib.h>

#include "base/array.h"
#include "base/text.h"
#include "fixture_vm.h"
#include "history/anonymise.h"
#include "history/archive.h"

/* How often a word occurs in all that the history would keep of a snapshot. */
static unsigned int count_in_record(const struct snapshot *snapshot, const char *word)
{
	static char text[1 << 16];
	uLongf size = sizeof(text) - 1;
	struct archive archive;
	unsigned int count = 0;

	assert_int_equal(archive_pack(snapshot, &archive), 0);
	assert_int_equal(uncompress((Bytef *)text, &size, archive.bytes, archive.size), Z_OK);
	free(archive.bytes);
	text[size] = '\0';
	for (const char *at = text; (at = strstr(at, word)); at++)
		count++;
	return count;
}

static void busy_processes_and_the_daemons_messages_lose_their_names(void **state)
{
	AUTO(redactor_free) struct redactor redactor = { 0 };
	AUTO(snapshot_free) struct snapshot host = { 0 };
	struct daemon_state *daemon = &host.daemon;
	const struct sched_vm vm = { .pid = 10, .asked_reserve = RESERVE_CPU, .name = "secret" };
	const struct sched_service service = { .cgroup = "/system.slice/secret.service" };

	fixture_vm(10, "kvm|-name|secret", 1, "/secret.slice/secret.scope");
	fixture_process(30, "secret job", "job");
	fixture_survey(&host);
	THREAD(30, .tid = 30, .name = "secret job", .run_s = 750, .cgroup = "/secret.service");
	fixture_survey(&host);
	assert_int_equal(host.nr_tasks, 1);
	host.has_daemon = true;
	text_copy(daemon->last_exit, sizeof(daemon->last_exit),
		  "runnable task stall: secret[10] failed to run for 30.1s");
	text_copy(daemon->config_error, sizeof(daemon->config_error),
		  "/secret.conf:2: unknown section [secret]");
	text_copy(daemon->config_path, sizeof(daemon->config_path), "/secret/k.conf");
	assert_int_equal(ARRAY_APPEND(host.sched.vms, host.sched.nr_vms, vm), 0);
	assert_int_equal(ARRAY_APPEND(host.sched.services, host.sched.nr_services, service), 0);
	assert_true(count_in_record(&host, "secret") >= 13);

	assert_int_equal(redactor_arm(&redactor), 0);
	assert_int_equal(anonymise_host(&redactor, &host), 0);
	assert_int_equal(anonymise_daemon(&redactor, daemon), 0);
	assert_int_equal(count_in_record(&host, "secret"), 0);
	assert_string_equal(host.sched.vms[0].name, host.vms[0].identity.name);
	assert_string_equal(daemon->last_exit,
			    "runnable task stall: vm1[10] failed to run for 30.1s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(busy_processes_and_the_daemons_messages_lose_their_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
