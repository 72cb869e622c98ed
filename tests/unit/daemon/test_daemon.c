// SPDX-License-Identifier: GPL-2.0-only
/* The whole daemon, in a child process, over the fake backend. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/client.h"
#include "daemon/daemon.h"
#include "daemon/reread.h"
#include "daemon/server.h"
#include "daemon/state_dir.h"
#include "fake_host.h"

#define PATIENCE_MS 20000

static int query(int timeout_ms)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	int err = client_query(fake_settings.state_dir, timeout_ms, &snapshot);

	if (!err)
		assert_int_equal(snapshot.sched.nr_vms, fake.nr_vms);
	return err;
}

static pid_t spawn(void)
{
	int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
	pid_t pid = fork();

	assert_true(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(daemon_run(&fake_settings) || fake.loaded);
	}
	while (query(PATIENCE_MS)) {
		assert_true(clock_ms_until(deadline_ms));
		usleep(10000);
	}
	return pid;
}

/* Returns the wait status, which is 0 after a clean exit. */
static int send_and_wait(pid_t pid, int signal_number)
{
	int status;

	assert_int_equal(kill(pid, signal_number), 0);
	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	return status;
}

static int connect_only(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	struct sockaddr_un address;

	assert_int_equal(state_dir_socket_address(fake_settings.state_dir, &address), 0);
	assert_int_equal(fd < 0 ? fd : connect(fd, (struct sockaddr *)&address, sizeof(address)),
			 0);
	return fd;
}

static void signals_end_it_cleanly(void **state)
{
	assert_int_equal(send_and_wait(spawn(), SIGTERM), 0);
	assert_int_equal(send_and_wait(spawn(), SIGINT), 0);
	assert_int_equal(access(fixture_path("state/socket"), F_OK), -1);
}

static void it_restarts_after_being_killed(void **state)
{
	send_and_wait(spawn(), SIGKILL);
	assert_int_equal(query(PATIENCE_MS), -ENOENT);
	assert_int_equal(send_and_wait(spawn(), SIGTERM), 0);
}

static void a_second_daemon_leaves_the_first_alone(void **state)
{
	pid_t pid = spawn();

	assert_int_equal(daemon_run(&fake_settings), -EWOULDBLOCK);
	assert_contains(fixture_take_log(), "already running");
	assert_int_equal(query(PATIENCE_MS), 0);
	assert_int_equal(send_and_wait(pid, SIGTERM), 0);
}

static void slow_clients_hold_up_nobody(void **state)
{
	pid_t pid;
	int slow[2 * SERVER_MAX_CLIENTS];

	fake.nr_vms = 1000; /* Far more than a socket's buffer holds. */
	pid = spawn();
	for (int i = 0; i < 2 * SERVER_MAX_CLIENTS; i++)
		slow[i] = connect_only();
	close(connect_only());
	assert_int_equal(query(PATIENCE_MS), 0);
	assert_int_equal(send_and_wait(pid, SIGTERM), 0);
	for (int i = 0; i < 2 * SERVER_MAX_CLIENTS; i++)
		close(slow[i]);
}

/* Opening a FIFO blocks, as reading a command line does while the VMM holds its memory lock. */
static void a_stuck_vm_holds_up_nothing(void **state)
{
	fixture_process(10, "kvm", "kvm");
	fixture_remove("proc/10/cmdline");
	assert_int_equal(mkfifo(fixture_path("proc/10/cmdline"), 0600), 0);
	fake.first_vm = 10;
	fake.nr_vms = 1;
	fake_select("web");
	assert_int_equal(send_and_wait(spawn(), SIGTERM), 0);
}

static void a_stopped_daemon_times_out(void **state)
{
	pid_t pid = spawn();

	send_and_wait(pid, SIGSTOP);
	assert_int_equal(query(50), -ETIMEDOUT);
	assert_int_equal(kill(pid, SIGCONT), 0);
	assert_int_equal(query(PATIENCE_MS), 0);
	assert_int_equal(send_and_wait(pid, SIGTERM), 0);
}

/* Waits until the daemon has read its file so often, and has an error or has none. */
static struct daemon_state await_reading(unsigned int nr_reads, bool has_error)
{
	const int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;

	for (;; usleep(10000)) {
		AUTO(snapshot_free) struct snapshot snapshot = { 0 };

		assert_true(clock_ms_until(deadline_ms));
		assert_int_equal(client_query(fake_settings.state_dir, PATIENCE_MS, &snapshot), 0);
		if (snapshot.daemon.config_reads == nr_reads &&
		    !!snapshot.daemon.config_error[0] == has_error)
			return snapshot.daemon;
	}
}

static void a_refused_reload_keeps_the_settings_and_shows_until_it_is_mended(void **state)
{
	AUTO_FREE char *path = strdup(fixture_path("conf"));
	struct daemon_state refused;
	pid_t pid;

	fixture_write("include = shared\n", "conf");
	fixture_write("[vm db]\nreserve = 1\n", "shared");
	fake_settings.config_path = path;
	assert_true(reread_first(&fake_settings));
	pid = spawn();
	fixture_write("[vm db]\nreserve = lots\n", "shared");
	assert_int_equal(kill(pid, SIGHUP), 0);
	refused = await_reading(2, true);
	assert_contains(refused.config_error, "shared:2: 'lots'");
	assert_int_equal(refused.config_digest, fake_settings.config.digest);
	fixture_write("[vm db]\nreserve = 2\n", "shared");
	assert_int_not_equal(await_reading(2, false).config_digest, refused.config_digest);
	assert_int_equal(send_and_wait(pid, SIGTERM), 0);
	config_free(&fake_settings.config);
}

static void a_pattern_that_has_lost_its_files_shows_until_a_reload(void **state)
{
	AUTO_FREE char *path = strdup(fixture_path("conf"));
	pid_t pid;

	fixture_write("include = *.shared\n", "conf");
	fixture_write("[vm db]\nreserve = 1\n", "a.shared");
	fake_settings.config_path = path;
	assert_true(reread_first(&fake_settings));
	fixture_remove("a.shared");
	pid = spawn();
	assert_int_equal(await_reading(1, true).config_digest, fake_settings.config.digest);
	assert_int_equal(kill(pid, SIGHUP), 0);
	assert_int_equal(await_reading(2, false).config_digest, 0);
	assert_int_equal(send_and_wait(pid, SIGTERM), 0);
	config_free(&fake_settings.config);
}

static void assert_notified(int fd, const char *expected)
{
	char text[32] = "";

	assert_int_equal(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS), 1);
	assert_true(recv(fd, text, sizeof(text) - 1, 0) > 0);
	assert_string_equal(text, expected);
}

static void it_pings_the_watchdog_only_if_asked(void **state)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
	struct sockaddr_un address;
	int64_t deadline_ms;
	pid_t pid;

	assert_int_equal(state_dir_socket_address(fixture_path("."), &address), 0);
	assert_int_equal(fd < 0 ? fd : bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	setenv("NOTIFY_SOCKET", address.sun_path, 1);
	assert_int_equal(send_and_wait(spawn(), SIGTERM), 0);
	assert_notified(fd, "READY=1");
	assert_notified(fd, "STOPPING=1");

	setenv("WATCHDOG_USEC", "20000", 1);
	pid = spawn();
	unsetenv("WATCHDOG_USEC");
	unsetenv("NOTIFY_SOCKET");
	assert_notified(fd, "READY=1");
	/* More than it could send in this time if it woke only for its tick, once a second. */
	deadline_ms = clock_now_ms() + PATIENCE_MS;
	for (int i = 0; i < 2 * PATIENCE_MS / 1000; i++)
		assert_notified(fd, "WATCHDOG=1");
	assert_true(clock_ms_until(deadline_ms));
	send_and_wait(pid, SIGKILL);
}

static void dry_runs_and_refusals_change_nothing(void **state)
{
	assert_int_equal(daemon_dry_run(&fake_settings, 0), 0);
	assert_contains(fixture_take_log(), "would load the fake backend");
	fixture_remove("sys/kernel/btf");
	assert_int_equal(daemon_dry_run(&fake_settings, 0), -ECANCELED);
	assert_int_equal(daemon_run(&fake_settings), -ECANCELED);
	assert_int_equal(fake.settings.mechanisms, 0);
	assert_int_equal(access(fake_settings.state_dir, F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_host_test(signals_end_it_cleanly),
		fake_host_test(it_restarts_after_being_killed),
		fake_host_test(a_second_daemon_leaves_the_first_alone),
		fake_host_test(slow_clients_hold_up_nobody),
		fake_host_test(a_stuck_vm_holds_up_nothing),
		fake_host_test(a_stopped_daemon_times_out),
		fake_host_test(a_refused_reload_keeps_the_settings_and_shows_until_it_is_mended),
		fake_host_test(a_pattern_that_has_lost_its_files_shows_until_a_reload),
		fake_host_test(it_pings_the_watchdog_only_if_asked),
		fake_host_test(dry_runs_and_refusals_change_nothing),
	};

	/* The fake daemon has nothing to tell whichever service manager runs the tests. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	unsetenv("WATCHDOG_PID");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
